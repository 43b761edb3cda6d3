package coord

import (
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/plan"
)

// lineageOf returns what a stage's tasks must be built on.
func (c *Coordinator) lineageOf(s *stage) (l lineage.Lineage) {
	for _, index := range s.ancestors {
		l = append(append(l, make(lineage.Lineage, index-len(l))...), c.stages[index].seal)
	}
	return l
}

// fits reports whether work with this lineage agrees with all that has been
// accepted. If so it seals the stages that it builds on, so that all other work must
// agree with it.
func (c *Coordinator) fits(s *stage, l lineage.Lineage, cached bool) bool {
	for _, index := range s.ancestors {
		if from := c.stages[index]; index >= len(l) || l[index].Digest == (lineage.Digest{}) || from.sealed() && from.seal.Digest != l[index].Digest {
			return false
		}
	}
	for _, index := range s.ancestors {
		if from := c.stages[index]; !from.sealed() {
			from.seal, from.recalled = l[index], cached
		}
	}
	return true
}

// finish takes a result whose output is at hand as the task's one result.
func (c *Coordinator) finish(t *task, r *lineage.Result, holder peer.ID) {
	c.stopAll(t)
	c.dequeue(t)
	if t.stored() && r.File == nil && r.Sum.Digest == t.result.Sum.Digest {
		r = t.result
	}
	c.setResult(t, r)
	t.done, t.stage.remaining = true, t.stage.remaining-1
	if c.totals.reach(c.stages); t.trouble != nil && t.trouble.starved {
		t.trouble.starved = false
		c.stale = true
	}
	c.note(t, c.witnesses...)
	if t.stage.Writes == plan.Shuffle {
		t.holder = holder
		c.announce(t, t.stage.gatherers...)
		c.store(t)
	}
}

func (c *Coordinator) announce(t *task, to ...peer.ID) {
	c.order(Order{Kind: Ready, Stage: t.stage.index, Task: t.index, Holder: t.holder, Digest: t.result.Sum.Digest}, to...)
}

// reopen makes a task wait again.
func (c *Coordinator) reopen(t *task) {
	if t.done {
		t.stage.remaining++
	}
	t.done, t.holder, t.storing, c.stale = false, "", false, true
}

func (c *Coordinator) loseOutput(t *task, why string) {
	c.stop(t, t.holder)
	c.reopen(t)
	t.cachedAt = ""
	c.countLoss(t, why)
}

// forgetCopies leaves a task no way but to run.
func (c *Coordinator) forgetCopies(t *task) {
	if t.cachedAt, c.stale = "", true; t.stored() {
		r := *t.result
		r.File = nil
		t.result = &r
	}
}

func (c *Coordinator) gone(t *task, e Event) {
	if !t.done || t.holder != e.Holder {
		return
	}
	if !t.result.Cached {
		c.logf("the output of %s is lost: %s", t, e.Error)
	}
	if c.loseOutput(t, e.Error); t.stage.Writes == plan.Files {
		c.forgetCopies(t)
	}
}

// seal fixes the digest of each needed stage that is complete. If later work was built
// on another, as happens when code that is not deterministic runs again, it is void.
func (c *Coordinator) seal() {
	c.markNeeded()
	for i := 0; i < len(c.stages); i++ {
		s := c.stages[i]
		if !s.needed || s.Writes == plan.Files || s.remaining > 0 || s.seal.Digest == s.tally.Digest {
			continue
		}
		changed := s.sealed()
		if s.seal, s.recalled = s.tally.Clone(), false; changed {
			c.logf("the %s stage gave other output when it ran again, so what was built on it is redone", s.Name)
			c.voidAfter(s)
			c.markNeeded()
			i = -1 // earlier stages may be needed now
		}
	}
}

func (c *Coordinator) voidAfter(changed *stage) {
	for _, s := range c.stages {
		if !slices.Contains(s.ancestors, changed.index) {
			continue
		}
		s.seal, s.recalled = lineage.Sum{}, false
		for t := range s.all {
			c.stopAll(t)
			c.stop(t, t.holder)
			c.reopen(t)
			c.setResult(t, nil)
			t.cachedAt = ""
		}
	}
}
