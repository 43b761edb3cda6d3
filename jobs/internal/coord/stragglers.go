package coord

import (
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/jobs/plan"
)

const (
	// remoteCost is how many local tasks' time one is reckoned to take when its
	// input must first cross the network, for tasks too short to time.
	remoteCost = 2
	// linkRate is a guess at how many bytes a second a worker can fetch.
	linkRate = 25 << 20
	// slack is a delay that is never worth a second attempt, or moving a partition.
	slack = time.Second
	// untimedOverdue stands in when other tasks have ended, but none under this coordinator.
	untimedOverdue = 30 * time.Second
	// timedTasks is how many of a stage's tasks say what is typical of it.
	timedTasks = 31
)

func (c *Coordinator) time(s *stage, w *worker, took time.Duration) {
	w.loads[s.index].took, w.loads[s.index].since = took, c.now
	s.lately = append(s.lately[max(len(s.lately)+1-timedTasks, 0):], took)
	s.typical = slices.Sorted(slices.Values(s.lately))[(len(s.lately)-1)/2]
}

func (w *worker) idleIn(s *stage) bool { return w.active && w.loads[s.index].running < w.slots }

// pace is how long a worker takes over one of a stage's tasks.
func (c *Coordinator) pace(s *stage, w *worker) time.Duration {
	l := w.loads[s.index]
	if l.running == 0 {
		return l.took
	}
	return max(l.took, c.now-l.since)
}

// nextBorrowed gives an idle worker the last task of whoever is furthest behind, if
// it would end sooner that way.
func (c *Coordinator) nextBorrowed(s *stage, idle *worker) (best *task) {
	if !idle.idleIn(s) {
		return nil
	}
	var longest time.Duration
	for _, id := range c.live {
		queue := s.queues[id]
		for len(queue) > 0 && !queue[len(queue)-1].queued() {
			queue = queue[:len(queue)-1]
		}
		if s.queues[id] = queue; len(queue) == 0 {
			continue
		}
		t := queue[len(queue)-1]
		if !t.computed() || c.choosy(t) && !slices.Contains(c.candidates(t), idle.id) {
			continue
		}
		if delay, worth := c.delayOf(t, idle); worth && (best == nil || delay > longest) {
			best, longest = t, delay
		}
	}
	return best
}

// delayOf reckons how long a task would wait for its own workers, and whether that
// makes it worth fetching its input to an idle one.
func (c *Coordinator) delayOf(t *task, idle *worker) (delay time.Duration, worth bool) {
	s, rounds := t.stage, 0
	for i, id := range t.homes {
		w := c.workers[id]
		turns := w.slots * len(t.homes) // the homes share their backlogs, as they do this task
		here := max(c.pace(s, w), time.Millisecond) * time.Duration(s.backlog[id]) / time.Duration(turns)
		if i == 0 || here < delay {
			delay, rounds = here, s.backlog[id]/turns
		}
	}
	if s.Reads == plan.Partition {
		return delay, len(s.lately) > 0 && delay > slack+remoteCost*max(s.typical, c.pace(s, idle))
	}
	fetching := time.Duration(c.split(t).Bytes) * (time.Second / linkRate)
	handicap := max(idle.loads[s.index].took-2*s.typical, 0)
	return delay, delay > handicap && (rounds >= remoteCost || delay > max(shortTask, s.typical/2)+fetching)
}

// backUp gives idle workers a second attempt at tasks that are long overdue.
func (c *Coordinator) backUp() {
	for _, s := range c.stages {
		if s.Solo || len(s.running) == 0 || s.counted == 0 && len(s.lately) == 0 || !s.needed || !c.fed(s) {
			continue
		}
		overdue := s.typical + max(s.typical/2, slack)
		if len(s.lately) == 0 {
			overdue = untimedOverdue
		}
		for _, t := range s.runningTasks() {
			if len(t.attempts) != 1 || c.now-t.attempts[0].since <= overdue || t.trouble != nil && t.trouble.retryAt > c.now {
				continue
			}
			if id := c.fastestIdle(t); id != "" {
				c.logf("%s is slow on %s, so %s runs it too", t, c.workers[t.attempts[0].worker].name, c.workers[id].name)
				t.cachedAt = ""
				c.start(t, id)
			}
		}
	}
}

// fastestIdle returns the best worker for a task's second attempt, or "".
func (c *Coordinator) fastestIdle(t *task) (best peer.ID) {
	s := t.stage
	cost := func(id peer.ID) time.Duration {
		if slices.Contains(c.split(t).Holders, id) {
			return c.workers[id].loads[s.index].took
		}
		return c.workers[id].loads[s.index].took + shortTask
	}
	for _, id := range c.candidates(t) {
		if id != t.attempts[0].worker && c.workers[id].idleIn(s) && (best == "" || cost(id) < cost(best)) {
			best = id
		}
	}
	return best
}
