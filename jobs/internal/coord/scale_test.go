package coord_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
)

const (
	largeCrew    = 50
	tasksPerTick = 2000
)

// cost is what a job took of its coordinator.
type cost struct {
	messages  int    // an order counts for each worker and each partition that it names
	heap      uint64 // in use at the end
	allocated uint64 // which also shows work that leaves nothing behind
}

func memory() (stats runtime.MemStats) {
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats
}

// costOf runs a job that loses a worker halfway through its maps. Its workers keep
// nothing, so the heap is the coordinator's, and end their tasks in the order given.
func costOf(t *testing.T, maps, reduces int) (spent cost) {
	var joined []coord.Event
	for i := range largeCrew {
		joined = append(joined, coord.Event{Kind: coord.Joined, Worker: peer.ID(fmt.Sprint("w", i)), Offer: &coord.Offer{Slots: 4}})
	}
	job := coord.Job{ID: "job", Epoch: 1, Plan: chain(maps, reduces, 1), Splits: make([]coord.Split, maps), Wait: time.Minute, Stores: true}
	for i := range job.Splits {
		job.Splits[i] = coord.Split{Blocks: 1, Holders: []peer.ID{joined[i%largeCrew].Worker, joined[(i+1)%largeCrew].Worker, joined[(i+2)%largeCrew].Worker}}
	}

	before, c := memory(), coord.New(job)
	var running []coord.Order
	obey := func(orders []coord.Order) {
		for _, o := range orders {
			if spent.messages += len(o.To) * (1 + len(o.Partitions)); o.Kind == coord.Run {
				running = append(running, o)
			}
		}
	}
	obey(c.Start(joined))
	for done := 1; len(running) > 0; done++ {
		o := running[0]
		running = running[1:]
		r := &lineage.Result{Stage: o.Stage, Task: o.Task, Lineage: o.Lineage, Maker: o.To[0], Sum: lineage.Sum{Digest: lineage.Digest{2}}}
		if o.Stage == 1 {
			r.File = new(names.File)
		}
		obey(c.Step(coord.Event{Kind: coord.Done, Worker: o.To[0], Stage: o.Stage, Task: o.Task, Attempt: o.Attempt, Result: r}))
		if done%tasksPerTick == 0 {
			obey(c.Step(coord.Event{Kind: coord.Tick, Now: time.Duration(done/tasksPerTick) * tickEvery}))
		}
		if victim := joined[0].Worker; done == maps/2 {
			running = slices.DeleteFunc(running, func(o coord.Order) bool { return o.To[0] == victim })
			obey(c.Step(coord.Event{Kind: coord.Lost, Worker: victim}))
		}
	}
	after := memory()

	ended, err := c.Ended()
	require.NoError(t, err)
	require.True(t, ended)
	require.Equal(t, []int{maps, reduces}, c.Progress().Done)
	spent.heap, spent.allocated = after.HeapAlloc-before.HeapAlloc, after.TotalAlloc-before.TotalAlloc
	t.Logf("%d maps and %d reducers: %+v", maps, reduces, spent)
	return spent
}

func TestJ11CostGrowsWithTheSumOfMapsAndReducersNotTheirProduct(t *testing.T) {
	const maps, reduces = 120_000, 1000
	small, large := costOf(t, maps/10, reduces/10), costOf(t, maps, reduces)

	// The sum is 10 times as large, and the product 100 times.
	require.Less(t, large.messages, 12*small.messages)
	require.Less(t, large.heap, 12*small.heap)
	require.Less(t, large.allocated, 12*small.allocated)

	require.Less(t, large.messages, (maps+reduces)*(largeCrew+10), "a task is announced once to each worker")
	require.Less(t, large.heap, uint64(maps+reduces)<<10, "a task takes under a kibibyte")
}
