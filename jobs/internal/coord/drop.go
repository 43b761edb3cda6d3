package coord

import (
	"slices"

	"github.com/shoalmr/shoal/jobs/plan"
)

// dropSpent frees the output that no loss could make the job go back to, so that a long chain
// takes no more room than a short one. The coordinator then treats it as lost and not needed.
func (c *Coordinator) dropSpent() {
	if ended, _ := c.Ended(); ended {
		return // its workers are about to free all
	}
	wanted := make([]bool, len(c.stages))
	for _, s := range slices.Backward(c.stages) {
		spent := !s.needed && !wanted[s.index]
		if spent && s.sealed() && s.Writes == plan.Shuffle && (s.remaining < s.Tasks || len(s.gatherers) > 0) {
			c.drop(s)
		}
		if len(s.running) > 0 || !spent && c.mayRunAgain(s) {
			for _, need := range s.Needs() {
				wanted[need] = true
			}
		}
	}
}

// mayRunAgain reports whether the loss of a worker could make some of a stage's tasks run.
func (c *Coordinator) mayRunAgain(s *stage) bool {
	return slices.ContainsFunc(s.tasks, func(t task) bool {
		return !t.done && s.needed || c.job.Stores && (s.Writes == plan.Files || !t.stored())
	})
}

func (c *Coordinator) drop(s *stage) {
	for t := range s.all {
		c.stopAll(t)
		c.reopen(t)
	}
	for _, reader := range c.stages[s.index+1:] {
		for i := 0; slices.Contains(reader.From, s.index) && i < reader.Tasks; i++ {
			reader.tasks[i].owner = ""
		}
	}
	s.gatherers = nil
	c.order(Order{Kind: Drop, Stage: s.index}, slices.Clone(c.live)...)
}
