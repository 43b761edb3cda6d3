// Package worker runs tasks: the same code for a local run and on a peer.
package worker

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/shuffle"
)

// How a worker divides its memory. A slot needs slotFixed for its combining
// table, staging and output buffers, and more to sort in; the rest holds map
// output that would otherwise go to disk.
const (
	slotFixed     = 44 << 20
	leastPerSlot  = 96 << 20
	leastSortRoom = 12 << 20
	mostSortRoom  = 512 << 20
)

// Slots returns how many of the wanted slots fit in the given memory.
func Slots(wanted int, memory int64) int { return min(wanted, max(int(memory/leastPerSlot), 1)) }

// Worker shares one machine's slots and memory among the jobs that run on it.
type Worker struct {
	dir      string
	sortRoom int
	turns    *semaphore.Weighted // first come, first served, across jobs
	shuffled *shuffle.Memory
	load     func(change int)

	mu    sync.Mutex
	spare []*buffers
	idle  sync.Pool // where spare buffers go between jobs, for the collector to take
	jobs  int
}

// buffers is what a task works in while it has a slot.
type buffers struct {
	partitioner kernel.Partitioner
	sorter      *kernel.Sorter
	piece       []byte // on its way to disk
}

// New returns a worker that spills into dir. load is told when a task takes or
// leaves a slot.
func New(dir string, slots int, memory int64, load func(change int)) *Worker {
	busy := int64(Slots(slots, memory))
	sortRoom := min(max(memory/4/max(busy, 1), leastSortRoom), mostSortRoom)
	return &Worker{
		dir:      dir,
		sortRoom: int(sortRoom),
		turns:    semaphore.NewWeighted(busy),
		shuffled: shuffle.NewMemory(memory - busy*(slotFixed+sortRoom)),
		load:     load,
	}
}

// takeSlot waits for a slot, and returns its buffers.
func (w *Worker) takeSlot(ctx context.Context) (*buffers, error) {
	if err := w.turns.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	w.load(+1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.spare) == 0 {
		if b, ok := w.idle.Get().(*buffers); ok {
			return b, nil
		}
		return &buffers{sorter: kernel.NewSorter(w.sortRoom)}, nil
	}
	b := w.spare[len(w.spare)-1]
	w.spare[len(w.spare)-1], w.spare = nil, w.spare[:len(w.spare)-1]
	return b, nil
}

func (w *Worker) leaveSlot(b *buffers) {
	w.mu.Lock()
	w.spare = append(w.spare, b)
	w.mu.Unlock()
	w.load(-1)
	w.turns.Release(1)
}

// countJob lets go of the buffers when the last job ends.
func (w *Worker) countJob(change int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.jobs += change; w.jobs == 0 {
		for _, b := range w.spare {
			w.idle.Put(b)
		}
		w.spare = nil
	}
}
