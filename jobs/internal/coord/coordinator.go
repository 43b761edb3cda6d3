package coord

import (
	"errors"
	"fmt"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/jobs/plan"
)

const (
	// maxFailures is how many attempts at one task may end in an error.
	maxFailures = 4
	// maxLosses is how often one task's work may be lost.
	maxLosses = 8
)

// Coordinator decides which worker runs which task of one job.
type Coordinator struct {
	job     string
	plan    plan.Plan
	splits  []Split
	stages  []*stage
	workers map[peer.ID]*worker
	ring    member.View // the live workers
	totals  totals

	orders []Order
	err    error
}

type worker struct {
	zone    string
	slots   int // 0 while it is lost
	running []int
	work    Work
}

// New returns the coordinator of a valid plan. Nothing happens before Start.
func New(job string, p plan.Plan, splits []Split) *Coordinator {
	c := &Coordinator{job: job, plan: p, splits: splits, workers: map[peer.ID]*worker{}}
	for i := range p.Stages {
		c.stages = append(c.stages, c.newStage(i))
	}
	return c
}

// Start takes the Joined events of the first workers together, so that the work
// is shared among them all.
func (c *Coordinator) Start(joined []Event) []Order {
	for _, e := range joined {
		c.join(e)
	}
	c.replan("")
	return c.takeOrders()
}

// Step takes an event and returns the orders that follow from it. An event that
// is stale or makes no sense changes nothing.
func (c *Coordinator) Step(e Event) []Order {
	w := c.workers[e.Worker]
	switch ended, _ := c.Ended(); {
	case ended:
	case e.Kind == Joined:
		c.join(e)
		c.replan("")
	case w == nil || w.slots == 0:
	case e.Kind == Lost:
		c.lose(e.Worker, e.Error)
		c.replan(e.Error)
	case c.plan.Has(e.Stage, e.Task):
		c.report(e)
	}
	return c.takeOrders()
}

// Ended reports whether the job is over, and why if it failed.
func (c *Coordinator) Ended() (bool, error) {
	return c.err != nil || c.stages[len(c.stages)-1].remaining == 0, c.err
}

// Running reports whether an event is about the attempt that its task is waiting for.
func (c *Coordinator) Running(e Event) bool {
	if !c.plan.Has(e.Stage, e.Task) {
		return false
	}
	t := c.stages[e.Stage].tasks[e.Task]
	return t.state == running && t.worker == e.Worker
}

func (c *Coordinator) takeOrders() (orders []Order) {
	orders, c.orders = c.orders, nil
	if c.err != nil {
		return nil
	}
	return orders
}

func (c *Coordinator) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *Coordinator) join(e Event) {
	w := c.workers[e.Worker]
	if e.Slots <= 0 || w != nil && w.slots > 0 {
		return
	}
	if w == nil {
		w = &worker{work: Work{Worker: e.Worker}}
		c.workers[e.Worker] = w
	}
	w.slots, w.zone, w.running = e.Slots, e.Zone, make([]int, len(c.stages))
	c.ring = c.ring.With(member.Peer{ID: e.Worker})
}

func (c *Coordinator) lose(id peer.ID, why string) {
	c.workers[id].slots = 0
	c.ring = member.NewView(slices.DeleteFunc(slices.Clone(c.ring.Peers()), func(p member.Peer) bool { return p.ID == id }))
	for _, s := range c.stages {
		s.forget(id)
		for i := range s.tasks {
			t := &s.tasks[i]
			lost := t.worker == id
			if t.state == done && s.Writes == plan.Files { // stored apart from the worker that made it
				if lost = slices.Contains(t.keepers, id); lost {
					t.copies--
				}
				lost = lost && t.copies == 0
			}
			if lost {
				c.redo(s, i, why)
			}
		}
	}
}

func (c *Coordinator) report(e Event) {
	s := c.stages[e.Stage]
	t := &s.tasks[e.Task]
	switch {
	case e.Kind == Unreachable && t.state == done && t.worker == e.Holder && s.Writes == plan.Shuffle:
		c.redo(s, e.Task, e.Error)
		if c.mayRun(s, e.Task, e.Worker) {
			c.move(s, e.Task, e.Worker) // the one worker that is sure to reach itself
		} else {
			c.move(s, e.Task, c.otherThan(e.Holder, s, e.Task, int(t.losses)))
		}
	case !c.Running(e):
	case e.Kind == Done && len(e.Keepers) > 0 && e.Copies <= 0:
		c.redo(s, e.Task, "the peers that stored its part were lost")
		c.move(s, e.Task, e.Worker)
	case e.Kind == Done:
		c.finish(s, e)
	case e.Kind == Failed:
		if t.failures++; e.Hopeless || t.failures >= maxFailures {
			c.fail(errors.New(e.Error))
			return
		}
		c.reset(s, e.Task)
		c.move(s, e.Task, c.otherThan(e.Worker, s, e.Task, int(t.failures)))
		c.dispatch(e.Worker)
	}
}

func (c *Coordinator) finish(s *stage, e Event) {
	t := &s.tasks[e.Task]
	c.workers[e.Worker].running[s.index]--
	t.state, t.keepers, t.copies = done, e.Keepers, e.Copies
	s.remaining--
	c.tally(s, e.Task, result{e.Worker, e.Local, e.ShuffleBytes})
	for _, id := range s.gatherers {
		c.orders = append(c.orders, Order{Kind: Ready, Worker: id, Stage: s.index, Task: e.Task, Holder: e.Worker})
	}
	if s.remaining == 0 {
		c.replan("")
	} else {
		c.dispatch(e.Worker)
	}
}

// redo makes a task wait again because its work was lost, not because it failed.
func (c *Coordinator) redo(s *stage, i int, why string) {
	c.reset(s, i)
	if s.tasks[i].losses++; s.tasks[i].losses > maxLosses && c.needed(s.index) {
		c.fail(fmt.Errorf("%s task %d was lost %d times, last because: %s", s.Name, i, s.tasks[i].losses, why))
	}
}

func (c *Coordinator) reset(s *stage, i int) {
	t := &s.tasks[i]
	if t.state == done {
		s.remaining++
	} else {
		c.workers[t.worker].running[s.index]--
	}
	t.state, t.worker, t.moveTo = waiting, "", ""
}

// otherThan picks for a task a live worker other than the given one, if there is any.
func (c *Coordinator) otherThan(id peer.ID, s *stage, i, attempt int) peer.ID {
	others := slices.DeleteFunc(c.ring.IDs(), func(other peer.ID) bool { return other == id || !c.mayRun(s, i, other) })
	if len(others) == 0 {
		return id
	}
	return others[(i+attempt)%len(others)]
}

// needed reports whether the job's output still depends on running this stage's
// waiting tasks. Lost output that nothing will read is not made again.
func (c *Coordinator) needed(index int) bool {
	return index == len(c.stages)-1 || slices.ContainsFunc(c.stages[index+1:], func(later *stage) bool {
		return later.remaining > 0 && slices.Contains(later.Needs(), index) && c.needed(later.index)
	})
}

// runnable reports whether a stage is needed and has all its input.
func (c *Coordinator) runnable(s *stage) bool {
	return s.remaining > 0 && c.needed(s.index) &&
		!slices.ContainsFunc(s.Needs(), func(index int) bool { return c.stages[index].remaining > 0 })
}
