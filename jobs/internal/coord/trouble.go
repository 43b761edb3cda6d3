package coord

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/member"
)

const (
	// maxFailures is how many attempts at one task may end in an error, unless its stage says.
	maxFailures = 4
	// maxPardons bounds those that are blamed on the worker instead.
	maxPardons = 8
	// maxLosses is how often one task's work may be lost while the job gets no further.
	maxLosses = 8
	// A worker that fails maxStrikes tasks in a row sits out, twice as long each time.
	maxStrikes = 3
	firstBench = time.Minute
)

// TaskFailed is the error of the task that ended a job.
type TaskFailed struct {
	Text     string
	Evidence *names.File
}

func (f TaskFailed) Error() string { return f.Text }

// trouble is what has gone wrong with a task.
type trouble struct {
	shunned           []peer.ID // where it has failed, in order
	failures, pardons int
	vague             bool // a failure has not named its record
	losses            int
	lossesAt          int // how far the job had come
	lostSince         time.Duration

	starved        bool
	why            string
	since, retryAt time.Duration
}

func (t *task) troubles() *trouble {
	if t.trouble == nil {
		t.trouble = new(trouble)
	}
	return t.trouble
}

// conduct is what has gone wrong at a worker.
type conduct struct {
	strikes      []*task
	cuts         []peer.ID // workers that it cannot exchange output with
	benchings    int
	benchedUntil time.Duration
}

// chooseCrew leaves out the workers that are benched, unless all are.
func (c *Coordinator) chooseCrew() {
	benched := func(id peer.ID) bool { return c.workers[id].conduct.benchedUntil > c.now }
	anyFit := slices.ContainsFunc(c.live, func(id peer.ID) bool { return !benched(id) })
	var crew []member.Peer
	c.slots = 0
	for _, id := range c.live {
		w := c.workers[id]
		if w.active = !anyFit || !benched(id); w.active {
			crew, c.slots = append(crew, member.Peer{ID: id}), c.slots+w.slots
		} else {
			c.replanBy(w.conduct.benchedUntil)
		}
	}
	c.crew = member.NewView(crew)
}

func (c *Coordinator) bench(w *worker, why string) {
	period := firstBench << min(w.conduct.benchings, 10)
	c.logf("%s gets no work for %s, as %s", w.name, period, why)
	w.conduct.strikes, w.conduct.benchings, w.conduct.benchedUntil = nil, w.conduct.benchings+1, c.now+period
	c.withdraw(w, why)
}

func (c *Coordinator) failed(t *task, w *worker, e Event) {
	c.stale = true
	if e.Failure == Missed {
		c.forgetCopies(t)
		return
	}
	trouble := t.troubles()
	trouble.shunned = append(without(trouble.shunned, w.id), w.id)
	if e.Failure == Starved {
		c.starve(t, e.Error)
		return
	}
	c.logf("%s failed on %s: %s", t, w.name, e.Error)
	trouble.failures, trouble.starved, trouble.vague = trouble.failures+1, false, trouble.vague || e.Failure != Blamed
	if e.Failure != Hopeless {
		c.strike(t, w)
	}
	if e.Failure == Hopeless || trouble.failures-min(trouble.pardons, maxPardons) >= cmp.Or(t.stage.Attempts, maxFailures) {
		c.fail(TaskFailed{e.Error, e.Evidence})
	}
}

// strike benches a worker that fails task after task while others get on.
func (c *Coordinator) strike(t *task, w *worker) {
	if !slices.Contains(w.conduct.strikes, t) {
		w.conduct.strikes = append(w.conduct.strikes, t)
	}
	blameless := func(id peer.ID) bool { return len(c.workers[id].conduct.strikes) == 0 }
	if len(w.conduct.strikes) < maxStrikes || !w.active || !slices.ContainsFunc(c.crew.IDs(), blameless) {
		return
	}
	for _, failed := range w.conduct.strikes {
		failed.trouble.pardons++
	}
	c.bench(w, fmt.Sprintf("it failed %d tasks in a row", len(w.conduct.strikes)))
	c.replan()
}

// unreachable keeps two workers that cannot exchange output from having to. The one
// with more broken links sits out.
func (c *Coordinator) unreachable(t *task, e Event) {
	if !t.done || t.holder != e.Holder || !slices.Contains(t.stage.gatherers, e.Worker) || !t.stage.needed {
		return
	}
	holder, gatherer := c.workers[e.Holder], c.workers[e.Worker]
	holder.conduct.cuts = append(without(holder.conduct.cuts, gatherer.id), gatherer.id)
	gatherer.conduct.cuts = append(without(gatherer.conduct.cuts, holder.id), holder.id)
	why := fmt.Sprintf("%s cannot fetch from %s: %s", gatherer.name, holder.name, e.Error)
	irreplaceable := len(c.candidates(t)) == 1 && c.zoneOf(t) != ""
	if gatherer.active && len(c.crew.Peers()) > 1 && (irreplaceable || len(gatherer.conduct.cuts) > len(holder.conduct.cuts)) {
		c.bench(gatherer, why)
	} else {
		if holder.active {
			c.bench(holder, why)
		}
		c.loseOutputOf(holder, why)
	}
	c.replan()
}

// countLoss slows down a job that loses the same work again and again, and fails it once
// that has gone on for as long as it may wait.
func (c *Coordinator) countLoss(t *task, why string) {
	trouble := t.troubles()
	if trouble.lossesAt != c.totals.furthest {
		trouble.losses, trouble.lossesAt = 0, c.totals.furthest
	}
	if trouble.losses++; trouble.losses == 1 {
		trouble.lostSince = c.now
	} else if trouble.losses > maxLosses {
		trouble.retryAt = c.retryAfter(trouble.lostSince)
	}
	if trouble.losses > maxLosses && c.now-trouble.lostSince >= c.job.Wait && t.stage.needed {
		c.fail(Stranded(fmt.Sprintf("%s was lost %d times while the job got no further, last because: %s", t, trouble.losses, why)))
	}
}
