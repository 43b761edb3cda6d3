package coord_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/plan"
)

var (
	seeds = flag.Uint64("seeds", 3000, "how many random histories to try")
	story = flag.Bool("story", false, "log the events and orders of random histories")
)

const (
	maxWorkers = 6
	// maxFaults is too few for a job to give up on work that is lost again and again.
	maxFaults = 8
)

// eachSeed stops at the first seed that fails.
func eachSeed(t *testing.T, n uint64, test func(*testing.T, *rand.Rand)) {
	for seed := range n {
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) }) {
			t.Fatalf("to see why: go test -run '%s/^%d$' -seeds %d -story", t.Name(), seed, *seeds)
		}
	}
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func workerID(i int) peer.ID { return peer.ID(rune('a' + i)) }

// randomPlan makes chains, broadcasts, joins, diamonds, several inputs and outputs, stages
// with no task and stages that nothing reads.
func randomPlan(random *rand.Rand) plan.Plan {
	p := plan.Plan{Deterministic: random.IntN(2) == 0}
	for range 1 + random.IntN(2) {
		p.Formats, p.Shape.Inputs = append(p.Formats, plan.Format{}), append(p.Shape.Inputs, plan.Input{Splits: random.IntN(7)})
	}
	var shuffles []int
	stages, usual := 1+random.IntN(7), 1+random.IntN(4) // only shuffles of one width can be joined
	for i := range stages {
		s := plan.Stage{Name: fmt.Sprintf("s%d.", i), Reads: plan.Splits, Input: random.IntN(len(p.Formats))}
		if s.Tasks = p.Shape.Inputs[s.Input].Splits; len(shuffles) > 0 && random.IntN(4) > 0 {
			latest := shuffles[len(shuffles)-1]
			s.Reads, s.From = plan.Partition, []int{pick(random, []int{latest, latest, pick(random, shuffles)})}
			s.Tasks = p.Stages[s.From[0]].Partitions
			if other := pick(random, shuffles); other != s.From[0] && p.Stages[other].Partitions == s.Tasks {
				s.From = slices.Insert(s.From, random.IntN(2), other)
			}
		} else if random.IntN(4) == 0 {
			s.Reads, s.Tasks = plan.Samples, random.IntN(s.Tasks+1)
		}
		for _, j := range shuffles {
			if p.Stages[j].Partitions == 1 && random.IntN(3) > 0 {
				s.Broadcasts = append(s.Broadcasts, j)
			}
		}
		if i == stages-1 || random.IntN(5) == 0 {
			s.Writes, s.Folder = plan.Files, s.Name
		} else {
			s.Writes, s.Partitions, shuffles = plan.Shuffle, pick(random, []int{usual, usual, 1 + random.IntN(4)}), append(shuffles, i)
		}
		p.Stages = append(p.Stages, s)
	}
	return p
}

func randomJob(random *rand.Rand) coord.Job {
	job := coord.Job{ID: fmt.Sprint(random.Int()), Plan: randomPlan(random), Wait: time.Hour, Stores: random.IntN(4) > 0}
	pinned := random.IntN(4) == 0
	for range job.Plan.Shape.Total().Splits {
		split := coord.Split{File: "/in", Blocks: 1}
		for _, i := range random.Perm(maxWorkers)[:random.IntN(4)] {
			split.Holders = append(split.Holders, workerID(i))
		}
		if pinned && random.IntN(2) == 0 {
			split.Zone = lab
		}
		job.Splits = append(job.Splits, split)
	}
	return job
}

// history is a cluster in which things happen in a random order, faults among them.
type history struct {
	*cluster
	random   *rand.Rand
	ticks    []time.Duration
	failures map[taskID]int
}

func newHistory(t *testing.T, random *rand.Rand) *history {
	h := &history{newCluster(t, randomJob(random)), random, []time.Duration{tickEvery, tickEvery, tickEvery, 2 * time.Second}, map[taskID]int{}}
	h.twin = &twin{cluster: h.cluster, random: rand.New(rand.NewPCG(random.Uint64(), 0))}
	h.caches = h.job.Plan.Deterministic && random.IntN(2) == 0
	if fickle := random.Uint() | random.Uint(); !h.job.Plan.Deterministic {
		h.luck = func(id taskID) int64 { return int64(fickle>>id.stage&1) * random.Int64N(3) }
	}
	for i := range 1 + random.IntN(maxWorkers) {
		w := h.worker(workerID(i))
		if w.slots = 1 + random.IntN(2); i == 0 || random.IntN(3) == 0 {
			w.zone = lab
		}
	}
	if *story {
		t.Logf("%+v", h.job)
		h.watch = func(o coord.Order) { t.Log("    ", h.describe(o)) }
	}
	return h
}

func (h *history) logf(format, who string) {
	if *story {
		h.t.Logf(format, who)
	}
}

// takeOver starts a coordinator that most workers answer in time.
func (h *history) takeOver() {
	h.start(slices.DeleteFunc(slices.Clone(h.workers), func(w *worker) bool { return w.away || h.random.IntN(5) == 0 }))
}

// advance takes some steps, unless the job ends first.
func (h *history) advance(steps int) {
	for ; steps > 0 && !h.publish(); steps-- {
		h.nudge()
	}
}

// nudge lets one worker, or the clock, take a small step.
func (h *history) nudge() {
	switch w := pick(h.random, h.workers); h.random.IntN(12) {
	case 0:
		h.tick(pick(h.random, h.ticks))
	case 1, 2, 3:
		w.obey(min(len(w.inbox), 1+h.random.IntN(12)))
	case 4, 5:
		h.hear(w, min(len(w.outbox), 1+h.random.IntN(4)))
	case 6, 7:
		w.fetch()
	case 8:
		w.store()
	case 9:
		if h.random.IntN(8) == 0 {
			h.rejoin(w)
		}
	default:
		if len(w.attempts) > 0 {
			w.complete(pick(h.random, inOrder(w.attempts)))
		}
	}
}

func (h *history) rejoin(w *worker) {
	if !w.attached {
		joined := w.attach()
		w.outbox = append(w.outbox, joined)
	}
}

func (h *history) fault() {
	w := pick(h.random, h.workers)
	switch h.random.IntN(11) {
	case 0, 1:
		h.logf("%s crashes", string(w.id))
		w.crash()
	case 2:
		h.logf("%s loses its session", string(w.id))
		w.detach("its session broke")
		w.away = h.random.IntN(2) == 0
	case 3:
		h.logf("%s crashes with the coordinator", string(w.id))
		w.crash()
		h.takeOver()
	case 4, 5:
		h.takeOver()
	case 6:
		h.logf("a link of %s breaks", string(w.id))
		h.cuts[linkOf(w.id, pick(h.random, h.workers).id)] = true
	case 7:
		h.logf("%s loses its cache, and some file is lost", string(w.id))
		clear(w.cache)
		if len(h.written) > 0 {
			delete(h.files, pick(h.random, h.written))
		}
	default:
		for _, id := range inOrder(w.attempts) {
			if h.failures[id]++; h.failures[id] < 4 {
				w.fail(id, pick(h.random, []coord.Failure{coord.Faulty, coord.Starved}), "bad luck")
			}
		}
	}
}

// run takes the job through some faults, and then to its end.
func (h *history) run() {
	h.takeOver()
	pace := 1 + len(h.workers)*len(h.job.Plan.Stages)*h.random.IntN(40)
	for range h.random.IntN(maxFaults + 1) {
		h.advance(h.random.IntN(pace))
		h.fault()
	}
	clear(h.cuts)
	for i, w := range h.workers {
		if i == 0 || h.random.IntN(3) > 0 { // the others are gone for good
			h.rejoin(w)
		}
	}
	h.advance(h.random.IntN(pace))
	h.succeed()
}

func TestJobsEndWithOneResultPerTaskWhateverGoesWrong(t *testing.T) {
	eachSeed(t, *seeds, func(t *testing.T, random *rand.Rand) {
		h := newHistory(t, random)
		if h.run(); !h.caches {
			return
		}
		h.again()
		h.twin.ended = nil // a new job uses the same attempt IDs
		for _, w := range h.workers {
			for _, id := range inOrder(w.cache) {
				if random.IntN(3) == 0 {
					delete(w.cache, id)
				}
			}
		}
		h.run()
	})
}

func TestJ8JobsEndThoughALinkStaysBroken(t *testing.T) {
	eachSeed(t, *seeds/5, func(t *testing.T, random *rand.Rand) {
		h := newHistory(t, random)
		for i := range h.job.Splits {
			h.job.Splits[i].Zone = "" // or else the job may need that very link
		}
		h.cuts[linkOf(pick(random, h.workers).id, pick(random, h.workers).id)] = true
		h.start(h.workers)
		h.succeed()
	})
}

func TestTakeoversThatLoseNoWorkerRepeatNoTask(t *testing.T) {
	eachSeed(t, *seeds/5, func(t *testing.T, random *rand.Rand) {
		h, runs := newHistory(t, random), map[taskID]int{}
		h.ticks = []time.Duration{time.Microsecond} // so that nothing is overdue
		h.luck = func(id taskID) int64 {
			runs[id]++
			require.Equal(t, 1, runs[id], h.name(id))
			return 0
		}
		for range 5 {
			h.start(h.workers)
			h.advance(random.IntN(200))
		}
		h.succeed()
	})
}
