package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/shoalmr/shoal/jobs"
)

const (
	watchInterval = 20 * time.Millisecond
	// askLimit ends a question that went to the lost coordinator, so that the next can find the new one.
	askLimit = 200 * time.Millisecond
)

// A loss is a way for a job to lose a peer, and the gauges of what that costs.
type loss struct {
	victim func(jobs.Status) string
	signal syscall.Signal

	time, resumed, lostMaps, redone, excess *gauge
}

func newLoss(what string, victim func(jobs.Status) string, signal syscall.Signal) loss {
	return loss{
		victim: victim, signal: signal,
		time:     &gauge{what + ", time", inSeconds},
		resumed:  &gauge{what + ", until work resumes", inSeconds},
		lostMaps: &gauge{what + ", its maps", inNumbers},
		redone:   &gauge{what + ", maps redone", inNumbers},
		excess:   &gauge{what + ", redone beyond its own", inNumbers},
	}
}

var (
	coordinatorKilled = newLoss("coordinator killed", coordinatorOf, syscall.SIGKILL)
	coordinatorFrozen = newLoss("coordinator frozen", coordinatorOf, freezeSignal)
	workerKilled      = newLoss("another peer killed", busiestWorkerOf, syscall.SIGKILL)
)

// targets adds to a loss's own target that only the lost peer's work be redone.
func (lost loss) targets(own target) []target {
	return []target{own, lost.lostMaps, lost.redone, none{lost.excess}}
}

func (lost loss) costsAtMost(factor float64) []target {
	return lost.targets(within{lost.time, factor, undisturbedTime, 0})
}

func coordinatorOf(job jobs.Status) string { return job.Coordinator }

// busiestWorkerOf picks, of all peers but the coordinator, the one with most to lose.
func busiestWorkerOf(job jobs.Status) string {
	var busiest jobs.Worker
	for _, w := range job.Workers {
		if w.ID != job.Coordinator && w.Maps > busiest.Maps {
			busiest = w
		}
	}
	return busiest.ID
}

// mapsBy divides the finished maps between one peer and the rest.
func mapsBy(job jobs.Status, id string) (its, others int) {
	for _, w := range job.Workers {
		if w.ID == id {
			its += w.Maps
		} else {
			others += w.Maps
		}
	}
	return its, others
}

// timeLoss loses a peer some time into a track's job. With watch, which is for the
// loss of the coordinator, it also notes when work resumes.
func (r *gaugedRun) timeLoss(ctx context.Context, t track, lost loss, after time.Duration, watch bool) error {
	_, err := r.timeOn(ctx, t, lost.time, func(ctx context.Context, l *lap) error {
		before, err := l.statusAfter(ctx, after)
		if err != nil {
			return err
		}
		id := lost.victim(before)
		victim := slices.Index(l.ids, id)
		if victim < 0 {
			return errors.New("the job names no peer to lose")
		}
		l.witness = (victim + 1) % l.size
		struck := time.Now()
		if err := l.peers[victim].signal(lost.signal); err != nil {
			return err
		}
		if watch {
			if err := l.awaitResumed(ctx, before); err != nil {
				return err
			}
			r.note(lost.resumed, time.Since(struck).Seconds())
		}
		last, err := l.wait(ctx)
		if err != nil {
			return err
		}
		finished, _ := mapsBy(before, id)
		its, redone := finished+l.mapsInHand(), max(last.Maps.Rerun, l.mapsBegun()-last.Maps.Total)
		r.note(lost.lostMaps, float64(its))
		r.note(lost.redone, float64(redone))
		r.note(lost.excess, float64(max(redone-its, 0)))
		return nil
	})
	return err
}

// statusAfter fails unless the job is then still running, on its own results. It
// returns early once all maps are done, lest a run that is faster than expected get away.
func (l *lap) statusAfter(ctx context.Context, d time.Duration) (job jobs.Status, err error) {
	due := time.Now().Add(d)
	err = l.peers[l.witness].poll(ctx, "the time to lose a peer", pollInterval, d+startLimit, func() (_ bool, err error) {
		job, err = l.status(ctx)
		return time.Now().After(due) || job.Maps.Done == job.Maps.Total || job.State != jobs.Running, err
	})
	if err != nil {
		return job, err
	}
	if job.State != jobs.Running {
		return job, fmt.Errorf("the job was %s before it could lose a peer: %s", job.State, job.Error)
	}
	return job, checkCold(job)
}

// mapsInHand is the most that a coordinator gives a peer at once: one for each slot, and one to follow.
func (l *lap) mapsInHand() int { return l.series.slots + 1 }

// awaitResumed waits for a new coordinator, and for a map that it gave out to end.
// Workers finish what they have in hand without one, so that much proves nothing.
func (l *lap) awaitResumed(ctx context.Context, before jobs.Status) error {
	_, unaided := mapsBy(before, before.Coordinator)
	unaided += (l.size - 1) * l.mapsInHand()
	return l.peers[l.witness].poll(ctx, "work to resume", watchInterval, startLimit, func() (bool, error) {
		asking, cancel := context.WithTimeout(ctx, askLimit)
		defer cancel()
		now, err := l.status(asking)
		if errors.Is(asking.Err(), context.DeadlineExceeded) {
			return false, nil
		}
		_, done := mapsBy(now, before.Coordinator)
		resumed := now.Coordinator != before.Coordinator && done > unaided
		if err == nil && !resumed && now.State != jobs.Running {
			err = fmt.Errorf("the job was %s before work resumed: %s", now.State, now.Error)
		}
		return resumed, err
	})
}
