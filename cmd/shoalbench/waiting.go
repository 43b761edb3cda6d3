package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/shoalmr/shoal/jobs"
)

const (
	longTask  = time.Second
	manyPeers = 16
)

var (
	manyPeersTime    = &gauge{fmt.Sprint(manyPeers, " peers, time"), inSeconds}
	manyPeersSpeedup = &gauge{fmt.Sprint(manyPeers, " peers, speed-up"), inSpeedup}
)

// newWaitingTrack makes a job whose maps keep every slot of so many peers waiting
// for the ideal time, if that is a multiple of a task's. Every peer gets a
// partition, so the loss of any makes its finished maps needed again.
func (r *gaugedRun) newWaitingTrack(ctx context.Context, peers int, ideal, task time.Duration) (track, error) {
	input, slots := r.local("tasks"), peers*r.slots
	if err := writeTasks(input, slots*int(ideal/task)); err != nil {
		return track{}, err
	}
	want, err := r.countLocally(ctx, input)
	return track{
		shape:   waitingPeers(peers, 1),
		prepare: func(c *cluster) error { return c.putInput(ctx, input) },
		spec:    jobs.Spec{Job: waitingJob, Params: map[string]string{pauseParam: task.String()}, Reducers: slots},
		want:    want,
	}, err
}

// writeTasks makes a folder of distinct files, each of which becomes one map.
func writeTasks(dir string, tasks int) error {
	if err := os.Mkdir(dir, 0o750); err != nil {
		return err
	}
	for task := range tasks {
		word := strconv.Itoa(task)
		if err := os.WriteFile(filepath.Join(dir, word), []byte(word+"\n"), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// timeManyPeers compares with a single peer that does nothing but wait, which no real one could beat.
func timeManyPeers(ctx context.Context, r *gaugedRun) error {
	t, err := r.newWaitingTrack(ctx, manyPeers, r.waiting, longTask)
	if err != nil {
		return err
	}
	elapsed, err := r.timeOn(ctx, t, manyPeersTime, leaveAlone)
	if err == nil {
		r.note(manyPeersSpeedup, manyPeers*r.waiting.Truncate(longTask).Seconds()/elapsed.Seconds())
	}
	return err
}
