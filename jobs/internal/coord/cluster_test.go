package coord_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/plan"
)

const (
	outputBytes = 10 // of every task that writes a shuffle
	lab         = "lab"
	tickEvery   = 100 * time.Millisecond
)

// chain is a map and then some rounds of shuffling. The last is named reduce.
func chain(splits, partitions, rounds int) plan.Plan {
	p := plan.Plan{Formats: make([]plan.Format, 1), Shape: plan.Shape{Inputs: []plan.Input{{Splits: splits}}}, Deterministic: true, Stages: []plan.Stage{
		{Name: "map", Tasks: splits, Reads: plan.Splits, Writes: plan.Shuffle, Partitions: partitions},
	}}
	for i, name := range []string{"second", "third", "fourth", "fifth"}[:rounds-1] {
		p.Stages = append(p.Stages, plan.Stage{Name: name, Tasks: partitions, Reads: plan.Partition, From: []int{i}, Writes: plan.Shuffle, Partitions: partitions})
	}
	p.Stages = append(p.Stages, plan.Stage{Name: "reduce", Tasks: partitions, Reads: plan.Partition, From: []int{rounds - 1}, Writes: plan.Files})
	return p
}

// sorting has a sample, a broadcast and a shuffle.
func sorting(splits, partitions int) plan.Plan {
	return plan.Plan{Formats: make([]plan.Format, 1), Shape: plan.Shape{Inputs: []plan.Input{{Splits: splits}}}, Deterministic: true, Stages: []plan.Stage{
		{Name: "sample", Tasks: splits / 2, Reads: plan.Samples, Writes: plan.Shuffle, Partitions: 1},
		{Name: "bounds", Tasks: 1, Reads: plan.Partition, From: []int{0}, Writes: plan.Shuffle, Partitions: 1},
		{Name: "map", Tasks: splits, Reads: plan.Splits, Broadcasts: []int{1}, Writes: plan.Shuffle, Partitions: partitions},
		{Name: "reduce", Tasks: partitions, Reads: plan.Partition, From: []int{2}, Writes: plan.Files},
	}}
}

type link [2]peer.ID

func linkOf(a, b peer.ID) link { return link{min(a, b), max(a, b)} }

// cluster plays the part of the job's driver, between a coordinator and model workers.
type cluster struct {
	t      *testing.T
	job    coord.Job
	caches bool
	// luck is what sets one run of a task apart from another.
	luck func(taskID) int64
	// watch sees each order as it is given.
	watch func(coord.Order)
	// twin, if set, is given every event too.
	twin *twin

	*coord.Coordinator
	now     time.Duration
	joined  map[peer.ID]bool // as far as the coordinator has been told
	workers []*worker
	cuts    map[link]bool
	files   map[*names.File]output // those that can be read
	written []*names.File
}

func newCluster(t *testing.T, job coord.Job) *cluster {
	require.NoError(t, job.Plan.Validate())
	return &cluster{
		t: t, job: job, luck: func(taskID) int64 { return 0 }, watch: func(coord.Order) {},
		cuts: map[link]bool{}, files: map[*names.File]output{},
	}
}

// worker returns a worker, which is new if it has not been named before.
func (c *cluster) worker(id peer.ID) *worker {
	if i := slices.IndexFunc(c.workers, func(w *worker) bool { return w.id == id }); i >= 0 {
		return c.workers[i]
	}
	w := &worker{cluster: c, id: id, slots: 1, cache: map[taskID]output{}}
	w.wipe()
	c.workers = append(c.workers, w)
	return w
}

func (c *cluster) name(id taskID) string {
	return fmt.Sprint(c.job.Plan.Stages[id.stage].Name, id.task)
}

// start gives the job to a new coordinator, which hears from these workers first.
func (c *cluster) start(first []*worker) {
	c.job.Epoch++
	c.Coordinator, c.now, c.joined = coord.New(c.job), 0, map[peer.ID]bool{}
	for _, w := range c.workers {
		w.attached, w.inbox, w.outbox = false, nil, nil
	}
	var events []coord.Event
	for _, w := range first {
		events, c.joined[w.id] = append(events, w.attach()), true
	}
	orders := c.Start(events)
	if c.twin != nil {
		c.twin.start(events, orders)
	}
	c.deliver(orders)
}

// again makes way for a second run of the job, which has only the caches of the first.
func (c *cluster) again() {
	c.job.Epoch = 0
	for _, w := range c.workers {
		w.wipe()
	}
}

func (c *cluster) step(e coord.Event) {
	if e.Kind == coord.Joined || e.Kind == coord.Lost {
		c.joined[e.Worker] = e.Kind == coord.Joined
	}
	orders := c.Step(e)
	if c.twin != nil {
		c.twin.step(e, orders)
	}
	c.deliver(orders)
}

func (c *cluster) tick(d time.Duration) {
	c.now += d
	c.step(coord.Event{Kind: coord.Tick, Now: c.now})
}

func (c *cluster) deliver(orders []coord.Order) {
	for _, o := range orders {
		c.watch(o)
		for _, id := range o.To {
			w := c.worker(id)
			if problem := c.flawIn(o, w); problem != "" {
				c.t.Fatalf("%s: %+v", problem, o)
			}
			if w.attached && (len(w.outbox) == 0 || w.outbox[0].Kind != coord.Lost) { // else its session has ended
				w.inbox = append(w.inbox, o)
			}
		}
	}
}

func (c *cluster) flawIn(o coord.Order, w *worker) string {
	split, reads := c.job.Plan.SplitOf(o.Stage, o.Task)
	switch {
	case !c.joined[w.id]:
		return "an order for a lost worker"
	case o.Kind == coord.Run && reads && c.job.Splits[split].Zone != "" && c.job.Splits[split].Zone != w.zone:
		return "a pinned split is read outside its zone"
	case o.Kind == coord.Gather && (len(o.Partitions) == 0 || !slices.IsSorted(o.Partitions)):
		return "partitions that a worker would refuse"
	case o.Kind == coord.Store && !c.job.Stores, o.Kind == coord.Recall && !c.caches:
		return "an order that this job's workers cannot follow"
	}
	return ""
}

// hear gives the coordinator a worker's next n events.
func (c *cluster) hear(w *worker, n int) {
	events := w.outbox[:n]
	w.outbox = w.outbox[n:]
	for _, e := range events {
		c.step(e)
	}
}

// settle delivers all orders and events.
func (c *cluster) settle() {
	for slices.ContainsFunc(c.workers, func(w *worker) bool { return len(w.inbox)+len(w.outbox) > 0 }) {
		for _, w := range c.workers {
			w.obey(len(w.inbox))
			c.hear(w, len(w.outbox))
		}
	}
}

// publish reports whether the job is over. It is not if a part has gone.
func (c *cluster) publish() bool {
	ended, err := c.Ended()
	if !ended || err != nil {
		return ended
	}
	for _, part := range c.Parts() {
		if _, found := c.files[part.File]; !found {
			c.step(coord.Event{Kind: coord.Gone, Stage: part.Stage, Task: part.Task, Error: "its blocks are out of reach"})
			ended = false
		}
	}
	return ended
}

// round takes a tick, in which every slot ends a task if it can.
func (c *cluster) round() {
	c.tick(tickEvery)
	for _, w := range c.workers {
		c.settle()
		w.store()
		w.fetch()
		free := w.slots
		for _, id := range inOrder(w.attempts) {
			if free > 0 && w.attached && w.complete(id) {
				free--
			}
		}
	}
	c.settle()
}

// finish runs the job to its end without further faults.
func (c *cluster) finish() (rounds int) {
	for c.settle(); !c.publish(); rounds++ {
		if rounds == 3000 {
			c.t.Fatalf("the job is stuck: %+v", c.Progress())
		}
		c.round()
	}
	return rounds
}

// succeed runs the job to its end, which must be a good one.
func (c *cluster) succeed() (rounds int) {
	rounds = c.finish()
	_, err := c.Ended()
	require.NoError(c.t, err)
	c.audit()
	return rounds
}

// audit follows the parts back through all that was really read to make them, and
// returns that. No task may appear with two digests, and the job's totals must be theirs.
func (c *cluster) audit() map[taskID]*data {
	used, counters, bytes := map[taskID]*data{}, lineage.Counters{}, int64(0)
	var visit func(*data)
	visit = func(d *data) {
		if other := used[d.id]; other != nil {
			if other.digest != d.digest {
				c.t.Fatalf("the output is built on two results of %s", c.name(d.id))
			}
			return
		}
		used[d.id] = d
		if counters.Add(d.counters, +1); c.job.Plan.Stages[d.id.stage].Writes == plan.Shuffle {
			bytes += outputBytes
		}
		for _, input := range d.inputs {
			visit(input)
		}
	}
	parts := c.Parts()
	require.Len(c.t, parts, c.job.Plan.Parts())
	for _, part := range parts {
		require.Equal(c.t, taskID{part.Stage, part.Task}, c.files[part.File].id)
		visit(c.files[part.File].data)
	}
	progress := c.Progress()
	maps.DeleteFunc(progress.Counters, func(_ string, n int64) bool { return n == 0 })
	require.Equal(c.t, counters, progress.Counters)
	require.Equal(c.t, bytes, progress.ShuffleBytes)
	return used
}
