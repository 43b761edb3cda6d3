package coord_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/plan"
)

// spread returns a cluster in which three of the workers hold each split.
func spread(t *testing.T, random *rand.Rand, p plan.Plan, workers int) *cluster {
	job := coord.Job{ID: "job", Plan: p, Splits: make([]coord.Split, p.Shape.Total().Splits), Wait: time.Minute, Stores: true}
	for i := range job.Splits {
		order := random.Perm(workers)
		job.Splits[i] = coord.Split{Blocks: 1, Holders: []peer.ID{workerID(order[0]), workerID(order[1]), workerID(order[2])}}
	}
	c := newCluster(t, job)
	for i := range workers {
		c.worker(workerID(i))
	}
	return c
}

func TestMapsRunOnTheirBlocksAndPartitionsAreSharedFairly(t *testing.T) {
	c, sent := spread(t, rand.New(rand.NewPCG(1, 0)), chain(200, 40, 1), 10), map[coord.OrderKind]int{}
	c.watch = func(o coord.Order) { sent[o.Kind] += len(o.To) }
	c.start(c.workers)
	require.Equal(t, 10, sent[coord.Gather], "the shuffle is under way before any map ends")
	c.succeed()
	local := 0
	for _, w := range c.Progress().Workers {
		local += w.LocalMaps
		require.Equal(t, 4, w.Reduces)
	}
	require.GreaterOrEqual(t, local, 195)
	require.Equal(t, 240, sent[coord.Run])
	require.Equal(t, 200*10, sent[coord.Ready], "orders follow workers, not reducers")
}

func TestIdleWorkersShareTheBacklogOfALoneHolder(t *testing.T) {
	c := spread(t, rand.New(rand.NewPCG(1, 0)), chain(100, 1, 1), 4)
	for i := range c.job.Splits {
		c.job.Splits[i].Holders = []peer.ID{workerID(0)}
	}
	c.start(c.workers)
	require.Less(t, c.succeed(), 30)
}

func TestJ7ARandomChainEndsThoughWorkersNeverStopDying(t *testing.T) {
	eachSeed(t, 20, func(t *testing.T, random *rand.Rand) {
		c := spread(t, random, chain(12, 6, 5), 6)
		c.job.Plan.Deterministic, c.luck = false, func(taskID) int64 { return random.Int64N(1000) }
		c.start(c.workers)
		for round := 1; !c.publish(); round++ {
			require.Less(t, round, 100, "the job goes back to the start")
			if c.round(); round%3 == 0 { // undisturbed, it takes more than twice that
				w := pick(random, c.workers)
				w.crash()
				c.settle()
				c.step(w.attach())
			}
		}
		c.succeed()
	})
}
