package coord

import (
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Coordinator decides which worker runs which task of one job.
type Coordinator struct {
	job     Job
	stages  []*stage
	workers map[peer.ID]*worker
	live    []peer.ID   // in order
	crew    member.View // the live workers that are given work
	slots   int         // that they have

	now      time.Duration
	stamps   uint32
	stale    bool          // the next tick must replan
	replanAt time.Duration // and so must the first one after this, if set

	totals    totals
	witnesses []peer.ID
	blows     int // losses of workers that cost finished work
	hindrance hindrance

	orders []Order
	err    error
}

type worker struct {
	id         peer.ID
	name, zone string
	slots      int // 0 while it is lost
	active     bool
	loads      []load // by stage
	conduct    conduct
}

// load is a worker's part in one stage.
type load struct {
	running int
	took    time.Duration // over its last task
	since   time.Duration // it has finished none since then, though it had some
}

// New returns the coordinator of a valid plan. Nothing happens before Start.
func New(job Job) *Coordinator {
	c := &Coordinator{job: job, workers: map[peer.ID]*worker{}, totals: totals{work: map[peer.ID]*Work{}}}
	for i := range job.Plan.Stages {
		c.stages = append(c.stages, c.newStage(i))
	}
	return c
}

// Start takes the Joined events of the first workers together, so that the work
// is shared among them all, and none that one of them has is done again.
func (c *Coordinator) Start(joined []Event) []Order {
	c.join(joined)
	if c.markNeeded(); slices.ContainsFunc(c.stages, (*stage).lostOutput) {
		c.blows++ // it went with the last coordinator
	}
	c.replan()
	return c.takeOrders()
}

// Step takes an event and returns the orders that follow from it. An event that
// is stale or makes no sense changes nothing.
func (c *Coordinator) Step(e Event) []Order {
	switch t := c.task(e.Stage, e.Task); {
	case c.err != nil:
	case e.Kind == Tick:
		c.tick(e.Now)
	case e.Kind == Joined && c.joins(e):
		c.join([]Event{e})
		c.replan()
	case e.Kind == Gone && t != nil:
		c.gone(t, e)
	case !c.isLive(e.Worker):
	case e.Kind == Lost:
		c.lose(c.workers[e.Worker], e.Error)
		c.replan()
	case t == nil:
	case e.Kind == Unreachable:
		c.unreachable(t, e)
	case e.Kind == Said && len(e.Log) == 1:
		c.totals.said = fmt.Sprint(t, ": ", e.Log[0])
	case e.Kind == Stored:
		c.noteStored(t, e.Result)
	case e.Kind == Done || e.Kind == Failed:
		c.attemptEnded(t, e)
	}
	return c.takeOrders()
}

// Ended reports whether every part is made, or else why none will be. A part
// that turns out to be Gone sets the job going again.
func (c *Coordinator) Ended() (bool, error) {
	unwritten := func(s *stage) bool { return s.Writes == plan.Files && s.remaining > 0 }
	// The last stage is nearly always the last to end, so the others are seldom looked at.
	return c.err != nil || !unwritten(c.stages[len(c.stages)-1]) && !slices.ContainsFunc(c.stages, unwritten), c.err
}

// Parts returns the results of the stages that write the output, once the job has ended well.
func (c *Coordinator) Parts() (parts []lineage.Result) {
	for t := range c.allTasks {
		if t.stage.Writes == plan.Files {
			parts = append(parts, *t.result)
			parts[len(parts)-1].Stage, parts[len(parts)-1].Task = t.stage.index, t.index
		}
	}
	return parts
}

func (c *Coordinator) order(o Order, to ...peer.ID) {
	if o.To = to; len(to) > 0 {
		c.orders = append(c.orders, o)
	}
}

func (c *Coordinator) logf(format string, args ...any) {
	c.orders = append(c.orders, Order{Kind: Log, Text: fmt.Sprintf(format, args...)})
}

func (c *Coordinator) takeOrders() (orders []Order) {
	orders, c.orders = c.orders, nil
	if c.err != nil {
		return slices.DeleteFunc(orders, func(o Order) bool { return o.Kind != Log })
	}
	return orders
}

func (c *Coordinator) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *Coordinator) isLive(id peer.ID) bool { return c.workers[id] != nil && c.workers[id].slots > 0 }

func (c *Coordinator) tick(now time.Duration) {
	if c.now = now; c.stale || c.replanAt != 0 && now >= c.replanAt {
		c.replan()
	}
	c.dispatch(c.crew.IDs()...)
	c.backUp()
	c.checkPatience()
}

// replanBy asks for a replan once the given time has come.
func (c *Coordinator) replanBy(at time.Duration) {
	if c.replanAt == 0 || at < c.replanAt {
		c.replanAt = at
	}
}

// replan works out afresh who should run what. It looks at every task, so news of
// single tasks leaves it to the next tick.
func (c *Coordinator) replan() {
	c.seal()
	c.dropSpent()
	c.stale, c.replanAt = false, 0
	c.chooseCrew()
	c.chooseWitnesses()
	before := c.hindrance
	c.hindrance = hindrance{}
	for _, s := range c.stages {
		c.assignPartitions(s)
		c.queue(s)
	}
	c.noteHindrance(before)
	c.dispatch(c.live...)
	for t := range c.allTasks {
		c.store(t)
	}
}

func (c *Coordinator) joins(e Event) bool {
	return e.Offer != nil && e.Offer.Slots > 0 && !c.isLive(e.Worker)
}

func (c *Coordinator) join(events []Event) {
	events = slices.DeleteFunc(slices.Clone(events), func(e Event) bool {
		if !c.joins(e) {
			return true
		}
		w := c.workers[e.Worker]
		if w == nil {
			w = &worker{id: e.Worker}
			c.workers[e.Worker] = w
		} else {
			c.logf("%s is back", e.Offer.Name)
		}
		w.name, w.zone, w.slots, w.loads = e.Offer.Name, e.Offer.Zone, e.Offer.Slots, make([]load, len(c.stages))
		c.live = append(c.live, w.id)
		return false
	})
	slices.Sort(c.live)
	c.adopt(events)
	for t := range c.allTasks {
		if t.trouble != nil {
			t.trouble.retryAt = 0 // the newcomer may have what it lacked
		}
	}
}

func (c *Coordinator) lose(w *worker, why string) {
	c.logf("lost %s: %s", w.name, why)
	w.slots, c.hindrance.lastLoss = 0, why
	c.live, c.witnesses = without(c.live, w.id), without(c.witnesses, w.id)
	c.withdraw(w, why)
	c.loseOutputOf(w, why)
}

// withdraw takes away a worker's tasks and partitions.
func (c *Coordinator) withdraw(w *worker, why string) {
	for _, s := range c.stages {
		s.gatherers = without(s.gatherers, w.id)
		for t := range s.all {
			if t.owner == w.id {
				t.owner = ""
			}
			if t.cachedAt == w.id {
				t.cachedAt = ""
			}
			if c.stopWhere(t, func(a attempt) bool { return a.worker == w.id }) {
				c.countLoss(t, why)
			}
		}
	}
}

func (c *Coordinator) loseOutputOf(w *worker, why string) {
	blow := false
	for t := range c.allTasks {
		if t.done && t.holder == w.id {
			blow = blow || t.stage.needed
			c.loseOutput(t, why)
		}
	}
	if blow {
		c.blows++
	}
}

// without returns a new list, as orders may share the old one.
func without(ids []peer.ID, id peer.ID) []peer.ID {
	return slices.DeleteFunc(slices.Clone(ids), func(other peer.ID) bool { return other == id })
}
