package coord

import (
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/jobs/plan"
)

// Beside a task that is shorter than shortTask, a round trip counts.
const shortTask = 250 * time.Millisecond

// queue puts the tasks that can start in the queues of the workers that should run them.
func (c *Coordinator) queue(s *stage) {
	s.queues, s.backlog, s.homeless, s.queued = map[peer.ID][]*task{}, map[peer.ID]int{}, nil, 0
	fed := c.fed(s)
	for t := range s.all {
		if t.homes = nil; !s.needed || t.done || c.starving(t) || !t.waiting() || t.computed() && !fed {
			continue
		}
		homes, anywhere := c.homesOf(t)
		if anywhere {
			s.homeless = append(s.homeless, t)
		} else if len(homes) == 0 {
			c.hindrance.noWorker, c.hindrance.zone = true, c.zoneOf(t)
			continue
		}
		t.homes, s.queued = append([]peer.ID{}, homes...), s.queued+1
		for _, id := range homes {
			s.queues[id] = append(s.queues[id], t)
			s.backlog[id]++
		}
	}
}

func (t *task) queued() bool { return t.homes != nil }

func (c *Coordinator) dequeue(t *task) {
	if t.queued() {
		for _, id := range t.homes {
			t.stage.backlog[id]--
		}
		t.homes, t.stage.queued = nil, t.stage.queued-1
	}
}

// homesOf returns the workers that should run a task, or says that any will do.
func (c *Coordinator) homesOf(t *task) (homes []peer.ID, anywhere bool) {
	switch {
	case c.slots == 0:
		return nil, false
	case t.cachedAt != "" && !t.stored():
		return []peer.ID{t.cachedAt}, false
	case t.computed() && t.stage.Reads == plan.Partition:
		return []peer.ID{t.owner}, false
	case t.computed():
		homes = slices.Clone(c.split(t).Holders)
	}
	if !c.choosy(t) {
		homes = slices.DeleteFunc(homes, func(id peer.ID) bool { return !c.isLive(id) || !c.workers[id].active })
		return homes, len(homes) == 0
	}
	fit := c.candidates(t)
	if homes = slices.DeleteFunc(homes, func(id peer.ID) bool { return !slices.Contains(fit, id) }); len(homes) == 0 {
		return fit, false
	}
	return homes, false
}

// zoneOf returns the zone that a task must run in, or "".
func (c *Coordinator) zoneOf(t *task) string {
	if t.stored() {
		return ""
	}
	return c.split(t).Zone
}

// choosy reports whether some workers are unfit for a task.
func (c *Coordinator) choosy(t *task) bool {
	return c.zoneOf(t) != "" || t.trouble != nil && len(t.trouble.shunned) > 0
}

// candidates returns the live workers that may run a task, less those that have
// failed, if that leaves any.
func (c *Coordinator) candidates(t *task) []peer.ID {
	zone := c.zoneOf(t)
	fit := slices.DeleteFunc(slices.Clone(c.live), func(id peer.ID) bool { return zone != "" && c.workers[id].zone != zone })
	leaveOut := func(unfit func(peer.ID) bool) {
		if rest := slices.DeleteFunc(slices.Clone(fit), unfit); len(rest) > 0 {
			fit = rest
		}
	}
	leaveOut(func(id peer.ID) bool { return !c.workers[id].active })
	if t.trouble != nil {
		for _, shunned := range slices.Backward(t.trouble.shunned) {
			leaveOut(func(id peer.ID) bool { return id == shunned })
		}
	}
	return fit
}

// dispatch fills the workers' slots a task at a time, so that a few tasks spread
// over many workers.
func (c *Coordinator) dispatch(ids ...peer.ID) {
	for _, s := range c.stages {
		if s.queued == 0 {
			continue
		}
		for _, next := range []func(*stage, *worker) *task{c.nextOwn, c.nextBorrowed} {
			for hungry := slices.Clone(ids); len(hungry) > 0 && s.queued > 0; {
				hungry = slices.DeleteFunc(hungry, func(id peer.ID) bool {
					t := next(s, c.workers[id])
					if t != nil {
						c.start(t, id)
					}
					return t == nil
				})
			}
		}
	}
}

// window is how many of a stage's tasks a worker may have. It counts by stage: tasks
// that wait for lost input must not keep out those that would make it again.
func (c *Coordinator) window(s *stage, w *worker) int {
	short := len(s.lately) > 0 && s.typical < shortTask
	switch {
	case !short && s.Reads != plan.Partition && s.queued <= 2*c.slots:
		return w.slots // near the end, a long task must not queue at one worker while another idles
	case s.Writes == plan.Files && (short || s.Reads == plan.Partition):
		return 2*w.slots + 1 // a task gives up its slot while its part is synced
	}
	return w.slots + 1 // so that no slot waits for a round trip
}

func (c *Coordinator) nextOwn(s *stage, w *worker) (t *task) {
	if w.loads[s.index].running >= c.window(s, w) {
		return nil
	}
	if t, s.queues[w.id] = pop(s.queues[w.id]); t == nil && w.active {
		t, s.homeless = pop(s.homeless)
	}
	return t
}

func pop(queue []*task) (first *task, rest []*task) {
	if i := slices.IndexFunc(queue, (*task).queued); i >= 0 {
		return queue[i], queue[i+1:]
	}
	return nil, nil
}
