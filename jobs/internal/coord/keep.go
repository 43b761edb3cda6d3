package coord

import (
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/plan"
)

const (
	// witnessCount workers hear of every result. They tell the next coordinator of
	// the stored output, and the work, of peers that are gone.
	witnessCount = 3
	// storeEvery bounds how far back a loss can throw a long chain of stages.
	storeEvery = 4
)

func (c *Coordinator) chooseWitnesses() {
	for _, id := range c.crew.Nearest(c.job.ID, witnessCount) {
		if len(c.witnesses) < witnessCount && !slices.Contains(c.witnesses, id) {
			c.witnesses = append(slices.Clip(c.witnesses), id)
			for t := range c.allTasks {
				c.note(t, id)
			}
		}
	}
}

func (c *Coordinator) note(t *task, to ...peer.ID) {
	if t.result != nil && c.job.Stores {
		c.order(Order{Kind: Note, Stage: t.stage.index, Task: t.index, Result: t.result}, to...)
	}
}

// worthStoring reports whether a stage's output should outlive its workers. Storing
// costs more than one loss does, unless running again may void all later work.
func (c *Coordinator) worthStoring(s *stage) bool {
	churn := c.blows > 1 || c.job.Epoch > 2 || c.blows == 1 && !c.job.Plan.Deterministic
	return c.job.Stores && s.Writes == plan.Shuffle && s.needed && (churn || (len(s.ancestors)+1)%storeEvery == 0)
}

func (c *Coordinator) store(t *task) {
	if t.done && !t.storing && !t.stored() && c.worthStoring(t.stage) {
		t.storing = true
		c.order(Order{Kind: Store, Stage: t.stage.index, Task: t.index}, t.holder)
	}
}

func (c *Coordinator) noteStored(t *task, r *lineage.Result) {
	if r == nil || r.File == nil || t.result == nil || t.stored() || t.stage.Writes == plan.Files || r.Sum.Digest != t.result.Sum.Digest {
		return
	}
	stored := *t.result
	stored.File = r.File
	if t.result = &stored; !t.done {
		c.stopAll(t) // its input may never be made again
		c.stale = true
	}
	c.note(t, c.witnesses...)
}
