package coord

import (
	"cmp"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/jobs/plan"
)

// Work is the tasks that one worker has finished. Maps count one per block.
type Work struct {
	Worker                   peer.ID
	Maps, LocalMaps, Reduces int
}

// Progress is how far a job has come.
type Progress struct {
	Done         []int // tasks, for each stage
	Workers      []Work
	Rerun        int // maps
	ShuffleBytes int64
}

type totals struct {
	rerun        int
	shuffleBytes int64
}

// Progress returns how far the job has come. A task counts once, for the worker
// that finished it last, even while it is being done again.
func (c *Coordinator) Progress() Progress {
	p := Progress{Rerun: c.totals.rerun, ShuffleBytes: c.totals.shuffleBytes}
	for _, s := range c.stages {
		p.Done = append(p.Done, s.finished)
	}
	for _, w := range c.workers {
		p.Workers = append(p.Workers, w.work)
	}
	slices.SortFunc(p.Workers, func(a, b Work) int { return cmp.Compare(a.Worker, b.Worker) })
	return p
}

// result is what a finished attempt counts for.
type result struct {
	worker       peer.ID
	local        bool
	shuffleBytes int64
}

// tally counts a finished attempt in place of any earlier one.
func (c *Coordinator) tally(s *stage, i int, r result) {
	t := &s.tasks[i]
	if t.counted.worker != "" {
		c.count(s, i, t.counted, -1)
	}
	t.counted = r
	c.count(s, i, r, +1)
}

func (c *Coordinator) count(s *stage, i int, r result, sign int) {
	s.finished += sign
	c.totals.shuffleBytes += int64(sign) * r.shuffleBytes
	switch work := &c.workers[r.worker].work; {
	case s.Reads == plan.Splits:
		work.Maps += sign * c.splits[i].Blocks
		if r.local {
			work.LocalMaps += sign * c.splits[i].Blocks
		}
	case s.Reads == plan.Partition && s.Writes == plan.Files:
		work.Reduces += sign
	}
}
