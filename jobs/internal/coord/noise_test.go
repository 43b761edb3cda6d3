package coord_test

import (
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
)

// twin is a second coordinator. It is given the same events as the first, with stale
// and senseless ones between them, and must give the same orders.
type twin struct {
	cluster     *cluster
	random      *rand.Rand
	coordinator *coord.Coordinator
	ended       []coord.Event // of attempts, under any coordinator
}

func (tw *twin) start(joined []coord.Event, want []coord.Order) {
	if *story {
		tw.cluster.t.Log("coordinator", tw.cluster.job.Epoch, "starts with", tw.cluster.joined)
	}
	tw.coordinator = coord.New(tw.cluster.job)
	tw.agree(want, tw.coordinator.Start(joined))
}

func (tw *twin) step(e coord.Event, want []coord.Order) {
	if *story && (e.Kind != coord.Tick || len(want) > 0) {
		kinds := []string{"", "tick", "joined", "lost", "done", "failed", "unreachable", "gone", "stored"}
		tw.cluster.t.Log(tw.cluster.now, string(e.Worker), kinds[e.Kind], tw.cluster.name(taskID{e.Stage, e.Task}), string(e.Holder), e.Error)
	}
	tw.agree(want, tw.coordinator.Step(e))
	if e.Kind == coord.Done || e.Kind == coord.Failed {
		tw.ended = append(tw.ended, e)
	}
	if noise := tw.noise(); len(tw.coordinator.Step(noise)) > 0 {
		tw.cluster.t.Fatalf("orders followed from %+v", noise)
	}
	if tw.random.IntN(16) == 0 {
		require.Equal(tw.cluster.t, tw.cluster.Progress(), tw.coordinator.Progress())
	}
}

func (tw *twin) agree(want, got []coord.Order) {
	if !reflect.DeepEqual(want, got) {
		tw.cluster.t.Fatalf("the same events gave other orders:\n%+v\n%+v", want, got)
	}
}

// noise returns an event that must change nothing.
func (tw *twin) noise() coord.Event {
	random, w := tw.random, pick(tw.random, tw.cluster.workers)
	e := coord.Event{Worker: w.id, Stage: random.IntN(len(tw.cluster.job.Plan.Stages)), Task: random.IntN(4), Result: new(lineage.Result)}
	switch random.IntN(9) {
	case 0: // from a worker that has not joined
		e.Kind, e.Worker = pick(random, []coord.EventKind{coord.Lost, coord.Done, coord.Failed, coord.Unreachable, coord.Stored}), "stranger"
	case 1: // of a task that the job does not have
		e.Kind = pick(random, []coord.EventKind{coord.Done, coord.Failed, coord.Unreachable, coord.Gone, coord.Stored})
		*pick(random, []*int{&e.Stage, &e.Task}) = pick(random, []int{-1, 1 << 30})
	case 2: // of an attempt that was never ordered
		e.Kind = pick(random, []coord.EventKind{coord.Done, coord.Failed})
	case 3: // of output that is not there
		e.Kind, e.Holder = pick(random, []coord.EventKind{coord.Unreachable, coord.Gone}), "stranger"
	case 4: // of output that never counted
		e.Kind, e.Result.File, e.Result.Sum.Digest = coord.Stored, new(names.File), lineage.Digest{9}
	case 5: // that lacks its result, or is of no known kind
		e.Kind, e.Result = pick(random, []coord.EventKind{0, coord.Done, coord.Stored, 99}), nil
		e.Attempt = w.attempts[taskID{e.Stage, e.Task}].Attempt
	case 6: // that offers nothing, or joins twice
		if e.Kind, e.Offer = coord.Joined, pick(random, []*coord.Offer{nil, {}}); tw.cluster.joined[w.id] {
			e.Offer = &coord.Offer{Slots: 1}
		}
	default: // that has been heard before
		if len(tw.ended) > 0 {
			return pick(random, tw.ended)
		}
	}
	return e
}

// nonsense makes events whose fields are each plausible, but have nothing to do with one another.
type nonsense struct {
	*rand.Rand
	attempts []coord.Order
}

func (n *nonsense) index() int { return pick(n.Rand, []int{-1, 0, 0, 0, 1, 1, 2, 3, 5}) }

func (n *nonsense) worker() peer.ID { return pick(n.Rand, []peer.ID{"", "a", "b", "c"}) }

func (n *nonsense) sum() lineage.Sum { return lineage.Sum{Digest: lineage.Digest{byte(n.IntN(3))}} }

func several[T any](n *nonsense, one func() T) (all []T) {
	for range n.IntN(5) {
		all = append(all, one())
	}
	return all
}

func (n *nonsense) result() lineage.Result {
	return lineage.Result{
		Stage: n.index(), Task: n.index(), Sum: n.sum(), Lineage: several(n, n.sum),
		File: pick(n.Rand, []*names.File{nil, {}}), Maker: n.worker(), Cached: n.IntN(2) == 0,
	}
}

func (n *nonsense) order() coord.Order {
	return coord.Order{Kind: coord.OrderKind(n.IntN(4)), Stage: n.index(), Task: n.index(), Lineage: several(n, n.sum), Partitions: several(n, n.index)}
}

func (n *nonsense) event(now time.Duration) coord.Event {
	r := n.result()
	e := coord.Event{
		Kind: coord.EventKind(n.IntN(10)), Worker: pick(n.Rand, []peer.ID{"a", "b", "c"}), Now: now,
		Stage: n.index(), Task: n.index(), Result: &r, Holder: n.worker(), Failure: coord.Failure(n.IntN(5)),
	}
	if len(n.attempts) > 0 && n.IntN(2) == 0 {
		o := pick(n.Rand, n.attempts[max(len(n.attempts)-4, 0):])
		if e.Worker, e.Stage, e.Task, e.Attempt = o.To[0], o.Stage, o.Task, o.Attempt; n.IntN(2) == 0 {
			e.Kind, r.Lineage = coord.Done, o.Lineage
		}
	}
	if e.Kind == coord.Joined {
		e.Offer = &coord.Offer{
			Slots: n.index(), Zone: pick(n.Rand, []string{"", lab}), Running: several(n, n.order), Gathered: several(n, n.order),
			Held: several(n, n.result), Noted: several(n, n.result), Cached: several(n, n.result),
		}
	}
	return e
}

func TestNoEventMakesTheCoordinatorPanic(t *testing.T) {
	eachSeed(t, *seeds/2, func(t *testing.T, random *rand.Rand) {
		n, c, live := &nonsense{Rand: random}, coord.New(randomJob(random)), map[peer.ID]bool{}
		c.Start(nil)
		for i := range 200 {
			e := n.event(time.Duration(i) * time.Second)
			if e.Kind == coord.Lost || e.Kind == coord.Joined && e.Offer.Slots > 0 {
				live[e.Worker] = e.Kind == coord.Joined
			}
			for _, o := range c.Step(e) {
				for _, id := range o.To {
					if !live[id] {
						t.Fatalf("an order for a lost worker: %+v", o)
					}
				}
				if o.Attempt != 0 {
					n.attempts = append(n.attempts, o)
				}
			}
			if ended, err := c.Ended(); ended && err == nil {
				c.Parts()
			}
			c.Progress()
		}
	})
}
