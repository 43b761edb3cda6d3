package coord

import (
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/jobs/plan"
)

type state uint8

const (
	waiting state = iota
	running
	done
)

type task struct {
	state            state
	failures, losses uint8
	runs             int32
	worker           peer.ID   // where it is running, or where its output is
	moveTo           peer.ID   // where the next attempt should run, if it matters
	owner            peer.ID   // who gathers its partition
	keepers          []peer.ID // of its part of the output
	copies           int       // that are sure to be left
	counted          result
}

type stage struct {
	plan.Stage
	index     int
	tasks     []task
	remaining int // tasks that are not done
	finished  int // tasks that have been, at some time

	// Waiting tasks, by who should run them. A task may be in several queues, so
	// one that is no longer waiting is skipped when it comes up.
	queues   map[peer.ID][]int
	backlog  map[peer.ID]int // how many in each queue are still waiting
	homeless []int           // no live worker has their input
	all      []int

	gatherers []peer.ID // workers that collect some of the stage's output
}

func (c *Coordinator) newStage(index int) *stage {
	s := c.plan.Stages[index]
	return &stage{Stage: s, index: index, tasks: make([]task, s.Tasks), remaining: s.Tasks}
}

// forget drops what a lost worker was gathering.
func (s *stage) forget(id peer.ID) {
	s.gatherers = slices.DeleteFunc(s.gatherers, func(g peer.ID) bool { return g == id })
	for i := range s.tasks {
		t := &s.tasks[i]
		if t.owner == id {
			t.owner = ""
		}
		if t.moveTo == id {
			t.moveTo = ""
		}
	}
}

// pop takes the first task that is still waiting, and not for another worker, off a queue.
func (s *stage) pop(queue []int, id peer.ID) (task int, rest []int, ok bool) {
	for i, task := range queue {
		if t := s.tasks[task]; t.state == waiting && (t.moveTo == "" || t.moveTo == id) {
			return task, queue[i+1:], true
		}
	}
	return 0, nil, false
}

// lastWaiting returns the task that would be started last.
func (s *stage) lastWaiting() (task int, ok bool) {
	for ; len(s.all) > 0; s.all = s.all[:len(s.all)-1] {
		if task = s.all[len(s.all)-1]; s.tasks[task].state == waiting && s.tasks[task].moveTo == "" {
			return task, true
		}
	}
	return 0, false
}
