package main

import (
	"context"
	"time"

	"github.com/shoalmr/shoal/jobs"
)

const (
	faultPeers = 6
	slowdown   = 10
	// A takeover is timed until tasks end, so its job's are short.
	shortTask, takeoverJob = 100 * time.Millisecond, 8 * time.Second
)

var (
	undisturbedTime = &gauge{"Undisturbed", inSeconds}
	slowPeerTime    = &gauge{"one peer ten times slower, time", inSeconds}
)

func timeTakeovers(ctx context.Context, r *gaugedRun) error {
	t, err := r.newWaitingTrack(ctx, faultPeers, takeoverJob, shortTask)
	if err != nil {
		return err
	}
	for _, lost := range []loss{coordinatorKilled, coordinatorFrozen} {
		if err := r.timeLoss(ctx, t, lost, takeoverJob/2, true); err != nil {
			return err
		}
	}
	return nil
}

func timeWaitingFaults(ctx context.Context, r *gaugedRun) error {
	t, err := r.newWaitingTrack(ctx, faultPeers, r.waiting, longTask)
	if err != nil {
		return err
	}
	if err := r.timeKills(ctx, t); err != nil {
		return err
	}
	t.shape = waitingPeers(faultPeers, slowdown)
	_, err = r.timeOn(ctx, t, slowPeerTime, leaveAlone)
	return err
}

func timeCountingFaults(ctx context.Context, r *gaugedRun) error {
	want, err := r.countLocally(ctx, r.input())
	if err != nil {
		return err
	}
	return r.timeKills(ctx, track{
		shape: shoalPeers(faultPeers, r.slotsFlag()),
		prepare: func(c *cluster) error {
			_, err := c.warmUp(ctx, r.input())
			return err
		},
		spec: jobs.Spec{Job: r.workload.job},
		want: want,
	})
}

// timeKills runs a job undisturbed, and then kills a peer after half of that time.
func (r *gaugedRun) timeKills(ctx context.Context, t track) error {
	whole, err := r.timeOn(ctx, t, undisturbedTime, leaveAlone)
	if err != nil {
		return err
	}
	for _, lost := range []loss{coordinatorKilled, workerKilled} {
		if err := r.timeLoss(ctx, t, lost, whole/2, false); err != nil {
			return err
		}
	}
	return nil
}
