// Package worker runs tasks: the same code for a local run and on a peer.
package worker

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shoalmr/shoal/jobs/internal/cache"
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
	keepFor  time.Duration
	slots    slots
	shuffled *shuffle.Memory
	cache    *cache.Cache
	storing  *semaphore.Weighted
	load     func(change int)

	mu    sync.Mutex
	spare []*buffers
	trim  *time.Timer
}

// buffers is what a task works in while it has a slot.
type buffers struct {
	partitioner kernel.Partitioner
	sorter      *kernel.Sorter
	piece       []byte // on its way to or from the disk
}

// Config is what a worker has to work with.
type Config struct {
	Dir     string // for spills
	Slots   int
	Memory  int64
	KeepFor time.Duration // after a job, its memory waits for the next
	Cache   *cache.Cache
	Load    func(change int) // is told when a task takes or leaves a slot
}

// New returns a worker with no jobs.
func New(config Config) *Worker {
	busy := int64(Slots(config.Slots, config.Memory))
	sortRoom := min(max(config.Memory/4/max(busy, 1), leastSortRoom), mostSortRoom)
	w := &Worker{
		dir: config.Dir, sortRoom: int(sortRoom), keepFor: config.KeepFor, cache: config.Cache, load: config.Load, storing: semaphore.NewWeighted(storesAtOnce),
		shuffled: shuffle.NewMemory(config.Memory - busy*(slotFixed+sortRoom)),
	}
	w.slots.free, w.slots.idle = int(busy), w.trimSoon
	return w
}

// takeSlot waits for a slot, and returns its buffers. leave is told whether they are free again.
func (w *Worker) takeSlot(ctx context.Context, job *share) (b *buffers, leave func(free bool), err error) {
	give, err := w.slots.take(ctx, job)
	if err != nil {
		return nil, nil, err
	}
	w.load(+1)
	b = w.takeBuffers()
	return b, func(free bool) {
		if free {
			w.mu.Lock()
			w.spare = append(w.spare, b)
			w.mu.Unlock()
		}
		w.load(-1)
		give()
	}, nil
}

func (w *Worker) takeBuffers() *buffers {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.spare) == 0 {
		return &buffers{sorter: kernel.NewSorter(w.sortRoom)}
	}
	b := w.spare[len(w.spare)-1]
	w.spare[len(w.spare)-1], w.spare = nil, w.spare[:len(w.spare)-1]
	return b
}

func (w *Worker) trimSoon() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.trim != nil {
		w.trim.Stop()
	}
	w.trim = time.AfterFunc(w.keepFor, func() {
		w.shuffled.Trim()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.spare = nil
	})
}
