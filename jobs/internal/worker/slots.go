package worker

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// slots deals a worker's slots out among its jobs. A free one goes to the job that has
// the fewest and, among those, has had the least time.
type slots struct {
	mu     sync.Mutex
	free   int
	shares []*share
	// idle is called, under the lock, when the last job has left.
	idle func()
}

// share is one job's use of the slots.
type share struct {
	running int
	used    time.Duration
	waiting []chan struct{}
}

func byUse(a, b *share) int { return cmp.Compare(a.used, b.used) }

// join starts a job level with the others, so that it neither owes nor is owed their past.
func (s *slots) join() *share {
	s.mu.Lock()
	defer s.mu.Unlock()
	newcomer := new(share)
	if len(s.shares) > 0 {
		newcomer.used = slices.MinFunc(s.shares, byUse).used
	}
	s.shares = append(s.shares, newcomer)
	return newcomer
}

func (s *slots) leave(gone *share) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shares = slices.DeleteFunc(s.shares, func(other *share) bool { return other == gone }); len(s.shares) == 0 {
		s.idle()
	}
}

// take waits for a slot, and returns the function that gives it back.
func (s *slots) take(ctx context.Context, job *share) (give func(), err error) {
	turn := make(chan struct{})
	s.mu.Lock()
	job.waiting = append(job.waiting, turn)
	s.deal()
	s.mu.Unlock()
	select {
	case <-turn:
	case <-ctx.Done():
	}
	since := time.Now()
	give = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if i := slices.Index(job.waiting, turn); i >= 0 {
			job.waiting = slices.Delete(job.waiting, i, i+1)
			return
		}
		s.free, job.running, job.used = s.free+1, job.running-1, job.used+time.Since(since)
		s.deal()
	}
	if ctx.Err() != nil {
		give()
		return nil, context.Cause(ctx)
	}
	return give, nil
}

// deal needs the lock.
func (s *slots) deal() {
	for ; s.free > 0; s.free-- {
		var next *share
		for _, job := range s.shares {
			if len(job.waiting) > 0 && (next == nil || cmp.Or(job.running-next.running, byUse(job, next)) < 0) {
				next = job
			}
		}
		if next == nil {
			return
		}
		close(next.waiting[0])
		next.waiting, next.running = next.waiting[1:], next.running+1
	}
}
