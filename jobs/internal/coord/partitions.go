package coord

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/jobs/plan"
)

// assignPartitions gives each partition without a fit owner to the worker nearest
// its hash that is under its fair share. It happens before the maps end, so
// that the shuffle overlaps them.
func (c *Coordinator) assignPartitions(s *stage) {
	if s.Reads != plan.Partition || !s.needed || c.slots == 0 {
		return
	}
	owned, gathers := map[peer.ID]int{}, map[peer.ID][]int{}
	for t := range s.all {
		if t.waiting() && t.owner != "" && (!c.workers[t.owner].active || t.trouble != nil && !slices.Contains(c.candidates(t), t.owner)) {
			t.owner = ""
		}
		if !t.done && t.owner != "" {
			owned[t.owner]++
		}
	}
	underShare := func(id peer.ID) bool { return owned[id]*c.slots < s.remaining*c.workers[id].slots }
	for t := range s.all {
		if !t.waiting() || !t.computed() || t.owner != "" {
			continue
		}
		ranked := c.crew.Nearest(fmt.Sprintf("%s/%d/%d", cmp.Or(c.job.Series, c.job.ID), s.index, t.index), len(c.crew.Peers()))
		if t.trouble != nil {
			fit := c.candidates(t)
			ranked = slices.DeleteFunc(ranked, func(id peer.ID) bool { return !slices.Contains(fit, id) })
		}
		t.owner = ranked[max(slices.IndexFunc(ranked, underShare), 0)]
		gathers[t.owner] = append(gathers[t.owner], t.index)
		owned[t.owner]++
	}
	for _, id := range c.live {
		if len(gathers[id]) > 0 {
			c.gatherFor(s, id, gathers[id])
		}
	}
}

// supply sees to it that a worker collects all that a task reads of earlier stages.
func (c *Coordinator) supply(t *task, id peer.ID) {
	if s := t.stage; s.Reads == plan.Partition && t.owner != id {
		t.owner = id
		c.gatherFor(s, id, []int{t.index})
	}
	for _, index := range t.stage.Broadcasts {
		if from := c.stages[index]; !slices.Contains(from.gatherers, id) {
			c.gather(id, from, []int{0})
		}
	}
}

func (c *Coordinator) gatherFor(s *stage, id peer.ID, partitions []int) {
	for _, from := range s.From {
		c.gather(id, c.stages[from], partitions)
	}
}

func (c *Coordinator) gather(id peer.ID, from *stage, partitions []int) {
	c.order(Order{Kind: Gather, Stage: from.index, Partitions: partitions}, id)
	c.subscribe(id, from)
}

// subscribe tells a worker where a stage's output is, now and from now on.
func (c *Coordinator) subscribe(id peer.ID, from *stage) {
	if slices.Contains(from.gatherers, id) {
		return
	}
	from.gatherers = append(from.gatherers, id)
	for t := range from.all {
		if t.done {
			c.announce(t, id)
		}
	}
}
