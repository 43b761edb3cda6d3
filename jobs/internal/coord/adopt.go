package coord

import (
	"cmp"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/plan"
)

// claim is a result that a worker has or knows of.
type claim struct {
	task   *task
	result *lineage.Result
	worker peer.ID
}

// adopt takes on what joining workers have, as far as it fits together.
func (c *Coordinator) adopt(joined []Event) {
	// Notes come first, as they say which of two attempts won.
	for _, note := range c.claims(joined, func(o *Offer) []lineage.Result { return o.Noted }) {
		c.adoptNote(note)
	}
	held := c.claims(joined, func(o *Offer) []lineage.Result { return o.Held })
	held = slices.DeleteFunc(held, func(h claim) bool {
		return h.task.result != nil && h.task.result.Sum.Digest == h.result.Sum.Digest && c.adoptHeld(h)
	})
	for _, h := range held {
		if h.task.stored() || !c.adoptHeld(h) {
			c.stop(h.task, h.worker)
		}
	}
	for _, e := range joined {
		for _, o := range e.Offer.Running {
			c.adoptAttempt(o, e.Worker)
		}
	}
	for _, e := range joined {
		c.adoptGatherings(e.Offer.Gathered, e.Worker)
	}
	for _, cached := range c.claims(joined, func(o *Offer) []lineage.Result { return o.Cached }) {
		c.adoptCached(cached)
	}
}

// claims puts the latest stages first, so that the work that got furthest is kept, and
// within a stage the results that were accepted last.
func (c *Coordinator) claims(joined []Event, of func(*Offer) []lineage.Result) (all []claim) {
	for _, e := range joined {
		for _, r := range of(e.Offer) {
			if t := c.task(r.Stage, r.Task); t != nil {
				all = append(all, claim{t, &r, e.Worker})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b claim) int {
		return cmp.Or(cmp.Compare(b.result.Stage, a.result.Stage), cmp.Compare(b.result.Stamp, a.result.Stamp))
	})
	return all
}

func (c *Coordinator) adoptNote(note claim) {
	t, r := note.task, note.result
	if t.result != nil {
		c.noteStored(t, r)
		return
	}
	if !c.fits(t.stage, r.Lineage, r.Cached) {
		return
	}
	if t.ran = t.ran || !r.Cached; t.stage.Writes == plan.Files {
		c.finish(t, r, "")
	} else {
		c.setResult(t, r)
	}
}

func (c *Coordinator) adoptHeld(h claim) bool {
	if h.task.done || !c.fits(h.task.stage, h.result.Lineage, h.result.Cached) {
		return false
	}
	h.task.ran = h.task.ran || !h.result.Cached
	c.finish(h.task, h.result, h.worker)
	return true
}

func (c *Coordinator) adoptAttempt(o Order, id peer.ID) {
	switch t := c.task(o.Stage, o.Task); {
	case t == nil || t.holder == id:
	case t.done || o.Kind == Run && (t.stored() || !c.fits(t.stage, o.Lineage, false)):
		c.stop(t, id)
	default:
		c.addAttempt(t, attempt{o.Attempt, id, c.now})
		if o.Kind != Run {
			return
		}
		if t.ran, t.cachedAt = true, ""; t.stage.Reads == plan.Partition {
			t.owner = id
			for _, from := range t.stage.From {
				c.subscribe(id, c.stages[from])
			}
		}
		c.supply(t, id)
	}
}

// adoptGatherings leaves partitions where they have been collected, of all the stages that they are read from.
func (c *Coordinator) adoptGatherings(orders []Order, id peer.ID) {
	type gathered struct{ stage, partition int }
	has := map[gathered]bool{}
	for _, o := range orders {
		for _, partition := range o.Partitions {
			has[gathered{o.Stage, partition}] = true
		}
	}
	for _, s := range c.stages {
		for i := 0; s.Reads == plan.Partition && len(has) > 0 && i < s.Tasks; i++ {
			if t := &s.tasks[i]; !t.done && t.owner == "" && !slices.ContainsFunc(s.From, func(from int) bool { return !has[gathered{from, i}] }) {
				t.owner = id
				for _, from := range s.From {
					c.subscribe(id, c.stages[from])
				}
			}
		}
	}
}

// adoptCached takes parts as they are, since the output is checked before it is
// named. Shuffled output is loaded only if something will read it.
func (c *Coordinator) adoptCached(cached claim) {
	switch t, r := cached.task, cached.result; {
	case !t.waiting() || !t.computed():
	case t.stage.Writes == plan.Shuffle:
		t.cachedAt = cached.worker
	case r.File != nil && t.trouble == nil && c.fits(t.stage, r.Lineage, true):
		c.finish(t, r, "")
	}
}
