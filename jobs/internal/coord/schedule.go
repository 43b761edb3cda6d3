package coord

import (
	"errors"
	"fmt"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/jobs/plan"
)

// remoteCost is how many local tasks' time one is reckoned to take when its
// input must first cross the network.
const remoteCost = 2

// replan works out afresh who should run what. It is for the rare events: a
// worker or some work is lost or gained, or a stage ends.
func (c *Coordinator) replan(lastLoss string) {
	if ended, _ := c.Ended(); ended {
		return
	}
	if len(c.ring.Peers()) == 0 {
		if lastLoss == "" {
			c.fail(errors.New("no live member has a slot to run the job; restart one with --slots 1 or more"))
		}
		c.fail(fmt.Errorf("every worker was lost, the last because: %s", lastLoss))
		return
	}
	for _, s := range c.stages {
		if s.remaining > 0 && c.needed(s.index) {
			if s.Reads == plan.Partition {
				c.assignPartitions(s)
			}
			c.queue(s)
		}
	}
	c.dispatch(c.ring.IDs()...)
}

// move sends a waiting task to a worker. It replans only if it must, as a broken
// link can move every map in turn.
func (c *Coordinator) move(s *stage, i int, to peer.ID) {
	if s.tasks[i].moveTo = to; s.Reads == plan.Partition || !c.runnable(s) {
		c.replan("")
		return
	}
	s.queues[to] = append(s.queues[to], i)
	s.backlog[to]++
	c.dispatch(to)
}

// assignPartitions gives each partition without an owner to the worker nearest
// its hash that is under its fair share. It happens before the maps end, so
// that the shuffle overlaps them.
func (c *Coordinator) assignPartitions(s *stage) {
	owned, totalSlots := map[peer.ID]int{}, 0
	for _, p := range c.ring.Peers() {
		totalSlots += c.workers[p.ID].slots
	}
	for i := range s.tasks {
		if t := &s.tasks[i]; t.state != done && t.owner != "" {
			owned[t.owner]++
		}
	}
	gathers := map[peer.ID][]int{}
	for i := range s.tasks {
		t := &s.tasks[i]
		if t.state != waiting {
			continue
		}
		owner := t.owner
		if t.moveTo != "" {
			owner = t.moveTo
		} else if owner == "" {
			ranked := c.ring.Nearest(fmt.Sprintf("%s/%d/%d", c.job, s.index, i), len(c.ring.Peers()))
			underShare := func(id peer.ID) bool { return owned[id]*totalSlots < s.remaining*c.workers[id].slots }
			owner = ranked[max(slices.IndexFunc(ranked, underShare), 0)]
		}
		if owner != t.owner {
			t.owner, gathers[owner] = owner, append(gathers[owner], i)
			owned[owner]++
		}
	}
	for _, id := range c.ring.IDs() {
		if len(gathers[id]) > 0 {
			c.gather(id, c.stages[s.From], gathers[id])
		}
	}
}

// gather orders a worker to collect partitions, and from then on tells it where
// the stage's output is.
func (c *Coordinator) gather(id peer.ID, from *stage, partitions []int) {
	c.orders = append(c.orders, Order{Kind: Gather, Worker: id, Stage: from.index, Partitions: partitions})
	if slices.Contains(from.gatherers, id) {
		return
	}
	from.gatherers = append(from.gatherers, id)
	for i, t := range from.tasks {
		if t.state == done {
			c.orders = append(c.orders, Order{Kind: Ready, Worker: id, Stage: from.index, Task: i, Holder: t.worker})
		}
	}
}

func (c *Coordinator) live(id peer.ID) bool { return c.workers[id] != nil && c.workers[id].slots > 0 }

// homes returns the workers that should run a task.
func (c *Coordinator) homes(s *stage, i int) []peer.ID {
	if t := s.tasks[i]; s.Reads == plan.Partition {
		return []peer.ID{t.owner}
	} else if t.moveTo != "" {
		return []peer.ID{t.moveTo}
	}
	split, _ := c.plan.SplitOf(s.index, i)
	unfit := func(id peer.ID) bool { return !c.live(id) || !c.mayRun(s, i, id) }
	homes := slices.DeleteFunc(slices.Clone(c.splits[split].Holders), unfit)
	if len(homes) == 0 && c.splits[split].Zone != "" {
		return slices.DeleteFunc(c.ring.IDs(), unfit)
	}
	return homes
}

// zoneOf returns the zone that a task must run in, or "".
func (c *Coordinator) zoneOf(s *stage, i int) string {
	if split, reads := c.plan.SplitOf(s.index, i); reads {
		return c.splits[split].Zone
	}
	return ""
}

func (c *Coordinator) mayRun(s *stage, i int, id peer.ID) bool {
	zone := c.zoneOf(s, i)
	return zone == "" || c.workers[id].zone == zone
}

func (c *Coordinator) queue(s *stage) {
	s.queues, s.backlog, s.homeless, s.all = map[peer.ID][]int{}, map[peer.ID]int{}, nil, nil
	for i := range s.tasks {
		if s.tasks[i].state != waiting {
			continue
		}
		homes := c.homes(s, i)
		for _, id := range homes {
			s.queues[id] = append(s.queues[id], i)
			s.backlog[id]++
		}
		switch zone := c.zoneOf(s, i); {
		case len(homes) == 0 && zone != "":
			c.fail(fmt.Errorf("some of the input is pinned to the zone %q, where no live member has a slot; start one there", zone))
		case len(homes) == 0:
			s.homeless = append(s.homeless, i)
		case s.Reads != plan.Partition && s.tasks[i].moveTo == "" && zone == "": // a pinned task is not lent out
			s.all = append(s.all, i)
		}
	}
}

// dispatch fills the workers' slots a task at a time, so that a few tasks spread
// over many workers.
func (c *Coordinator) dispatch(ids ...peer.ID) {
	for _, s := range c.stages {
		if !c.runnable(s) {
			continue
		}
		for _, next := range []func(*stage, peer.ID) (int, bool){c.nextOwn, c.nextRemote} {
			for hungry := slices.Clone(ids); len(hungry) > 0; {
				hungry = slices.DeleteFunc(hungry, func(id peer.ID) bool {
					task, ok := next(s, id)
					if ok {
						c.start(s, task, id)
					}
					return !ok
				})
			}
		}
	}
}

// nextOwn keeps more tasks at a worker than it has slots, so that no slot waits
// for a round trip. It counts by stage: tasks that wait for lost input must not
// keep out those that would make it again.
func (c *Coordinator) nextOwn(s *stage, id peer.ID) (task int, ok bool) {
	w := c.workers[id]
	window := w.slots + 1
	if s.Writes == plan.Files {
		window = 2*w.slots + 1 // a task gives up its slot while its part is synced
	}
	if w.running[s.index] >= window {
		return 0, false
	}
	if task, s.queues[id], ok = s.pop(s.queues[id], id); !ok {
		task, s.homeless, ok = s.pop(s.homeless, id)
	}
	return task, ok
}

// nextRemote gives an idle worker another's task if it would end there sooner.
func (c *Coordinator) nextRemote(s *stage, id peer.ID) (task int, ok bool) {
	if w := c.workers[id]; w.running[s.index] >= w.slots {
		return 0, false
	}
	if task, ok = s.lastWaiting(); !ok {
		return 0, false
	}
	homes := c.homes(s, task)
	return task, !slices.ContainsFunc(homes, func(home peer.ID) bool {
		// The holders share their backlogs, as they do this task.
		return s.backlog[home] < remoteCost*c.workers[home].slots*len(homes)
	})
}

func (c *Coordinator) start(s *stage, i int, id peer.ID) {
	for _, home := range c.homes(s, i) {
		s.backlog[home]--
	}
	t := &s.tasks[i]
	t.state, t.worker = running, id
	if t.runs++; t.runs == 2 && s.Reads == plan.Splits {
		c.totals.rerun += c.splits[i].Blocks
	}
	c.workers[id].running[s.index]++
	for _, index := range s.Broadcasts {
		if from := c.stages[index]; !slices.Contains(from.gatherers, id) {
			c.gather(id, from, []int{0})
		}
	}
	c.orders = append(c.orders, Order{Kind: Run, Worker: id, Stage: s.index, Task: i})
}
