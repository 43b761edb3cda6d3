package coord

import (
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/jobs/plan"
)

// attemptsPerEpoch keeps the numbers that commands are told apart from those under earlier coordinators.
const attemptsPerEpoch = 1000

// nextStamp returns a number above all that this coordinator and the earlier ones have used.
func (c *Coordinator) nextStamp() uint64 {
	c.stamps++
	return uint64(c.job.Epoch)<<32 | uint64(c.stamps)
}

// start orders an attempt, which loads the task's result if it can.
func (c *Coordinator) start(t *task, id peer.ID) {
	s := t.stage
	o := Order{Stage: s.index, Task: t.index, Attempt: c.nextStamp()}
	switch {
	case t.stored():
		o.Kind, o.Result = Load, t.result
	case t.cachedAt == id:
		o.Kind = Recall
	default:
		o.Kind, o.Lineage, o.Careful = Run, c.lineageOf(s), t.trouble != nil && t.trouble.vague
		o.Number, t.runs = max(int(c.job.Epoch)-1, 0)*attemptsPerEpoch+t.runs, t.runs+1
		c.supply(t, id)
		if t.ran && !t.reran && s.Reads == plan.Splits {
			t.reran, c.totals.rerun = true, c.totals.rerun+c.split(t).Blocks
		}
		t.ran = true
	}
	c.addAttempt(t, attempt{o.Attempt, id, c.now})
	c.order(o, id)
}

func (c *Coordinator) addAttempt(t *task, a attempt) {
	c.dequeue(t)
	t.attempts, t.stage.running[t.index] = append(t.attempts, a), true
	l := &c.workers[a.worker].loads[t.stage.index]
	if l.running++; l.running == 1 {
		l.since = c.now
	}
}

func (c *Coordinator) removeAttempt(t *task, i int) {
	c.workers[t.attempts[i].worker].loads[t.stage.index].running--
	if t.attempts = slices.Delete(t.attempts, i, i+1); len(t.attempts) == 0 {
		t.attempts = nil
		delete(t.stage.running, t.index)
	}
}

// stopWhere stops some of a task's attempts, and reports whether there were any.
func (c *Coordinator) stopWhere(t *task, unwanted func(attempt) bool) (stopped bool) {
	for i, a := range slices.Backward(t.attempts) {
		if unwanted(a) {
			c.removeAttempt(t, i)
			c.stop(t, a.worker)
			stopped = true
		}
	}
	return stopped
}

func (c *Coordinator) stopAll(t *task) { c.stopWhere(t, func(attempt) bool { return true }) }

func (c *Coordinator) stop(t *task, id peer.ID) {
	if c.isLive(id) {
		c.order(Order{Kind: Stop, Stage: t.stage.index, Task: t.index}, id)
	}
}

func (c *Coordinator) attemptEnded(t *task, e Event) {
	i := slices.IndexFunc(t.attempts, func(a attempt) bool { return a.worker == e.Worker && a.id == e.Attempt })
	if i < 0 || e.Kind == Done && e.Result == nil {
		return
	}
	w, took := c.workers[e.Worker], c.now-t.attempts[i].since
	c.removeAttempt(t, i)
	for _, line := range e.Log {
		if t.trouble == nil || t.trouble.failures == 0 || e.Kind == Done { // else it has been said
			c.logf("%s on %s: %s", t, w.name, line)
			c.orders[len(c.orders)-1].Printed = line
		}
	}
	switch {
	case e.Kind == Failed:
		c.failed(t, w, e)
	case c.fits(t.stage, e.Result.Lineage, e.Result.Cached):
		if w.conduct.strikes = nil; !e.Result.Cached {
			c.time(t.stage, w, took)
		}
		accepted := *e.Result
		accepted.Stamp = c.nextStamp()
		c.finish(t, &accepted, w.id)
	default: // what it loaded was built on other input
		c.stop(t, w.id)
		c.forgetCopies(t)
		c.countLoss(t, "its result does not fit the rest of the job")
	}
	if t.stage.remaining == 0 {
		c.replan()
	} else {
		c.dispatch(w.id)
	}
}
