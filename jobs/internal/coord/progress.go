package coord

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/plan"
)

// maxCounters keeps a job's status small.
const maxCounters = 200

// maxNamedBytes keeps all that a worker has of a job within the one message that tells the next coordinator.
const maxNamedBytes = 36 << 20

// namedBytes is about what a result's files add to a message.
func namedBytes(r *lineage.Result) (size int) {
	const file, block = 96, 40
	for _, named := range r.Named {
		if size += file + len(named.Name); named.File != nil {
			size += block * max(len(named.File.Manifest.Blocks)-1, 0)
		}
	}
	return size
}

// Work is the tasks that one worker has run to their end. Maps count one per block.
type Work struct {
	Worker                   peer.ID
	Maps, LocalMaps, Reduces int
}

// Progress is how far a job has come.
type Progress struct {
	Done                []int // tasks, for each stage
	Workers             []Work
	Maps, Cached, Rerun int
	ShuffleBytes        int64
	Counters            lineage.Counters
	Waiting             string // why it cannot get on
	Said                string // last, by one of its tasks
}

type totals struct {
	work     map[peer.ID]*Work
	rerun    int
	said     string
	named    int // see namedBytes
	furthest int // the most tasks that have had a result at once
}

func (t *totals) reach(stages []*stage) {
	counted := 0
	for _, s := range stages {
		counted += s.counted
	}
	t.furthest = max(t.furthest, counted)
}

// Progress returns how far the job has come. A task counts once, by the result
// that was accepted last, even while it is being done again.
func (c *Coordinator) Progress() Progress {
	p := Progress{Rerun: c.totals.rerun, Counters: lineage.Counters{}, Waiting: c.hindrance.text, Said: c.totals.said}
	for _, s := range c.stages {
		// Later stages know the sum of this one, even if its workers are gone.
		sum, done, blocks, cached := s.tally, s.counted, s.blocks.counted, s.blocks.cached
		if s.sealed() && (!s.needed || !s.recalled) {
			if sum, done, blocks = s.seal, s.Tasks, s.blocks.all; s.recalled {
				cached += s.blocks.all - s.blocks.counted
			}
		}
		p.Done, p.Maps, p.Cached, p.ShuffleBytes = append(p.Done, done), p.Maps+blocks, p.Cached+cached, p.ShuffleBytes+sum.ShuffleBytes
		p.Counters.Add(sum.Counters, +1)
	}
	for _, id := range slices.Sorted(maps.Keys(c.totals.work)) {
		p.Workers = append(p.Workers, *c.totals.work[id])
	}
	return p
}

// setResult counts a result, or none, in place of the task's earlier one.
func (c *Coordinator) setResult(t *task, r *lineage.Result) {
	if t.result != nil {
		c.count(t, -1)
	}
	if t.result = r; r != nil {
		c.count(t, +1)
	}
}

func (c *Coordinator) count(t *task, sign int) {
	s, r, blocks := t.stage, t.result, sign*c.blocksOf(t)
	s.counted, s.blocks.counted = s.counted+sign, s.blocks.counted+blocks
	s.tally.Digest.Toggle(t.index, r.Sum.Digest)
	s.tally.ShuffleBytes += int64(sign) * r.Sum.ShuffleBytes
	s.tally.Counters.Add(r.Sum.Counters, int64(sign))
	if s.tally.Foreign += sign * r.Sum.Foreign; len(s.tally.Counters) > maxCounters {
		c.fail(fmt.Errorf("a stage may have %d counters, and this job has more; count by key in its output instead", maxCounters))
	}
	if c.totals.named += sign * namedBytes(r); c.totals.named > maxNamedBytes {
		c.fail(errors.New("the job writes more files than it may, which is about 300,000; write fewer, or run it on parts of its input"))
	}
	if r.Cached {
		s.blocks.cached += blocks
		return
	}
	work := c.totals.work[r.Maker]
	if work == nil {
		work = &Work{Worker: r.Maker}
		c.totals.work[r.Maker] = work
	}
	if work.Maps += blocks; r.Local {
		work.LocalMaps += blocks
	}
	if s.Reads == plan.Partition && s.Writes == plan.Files {
		work.Reduces += sign
	}
}

// blocksOf returns how many maps a task counts for.
func (c *Coordinator) blocksOf(t *task) int {
	if t.stage.Reads != plan.Splits {
		return 0
	}
	return c.split(t).Blocks
}
