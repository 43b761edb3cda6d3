package fabric

import (
	"sync"
	"time"
)

// signal is a condition variable whose wait can time out or be cancelled.
type signal struct{ woken chan struct{} }

func (s *signal) wake() {
	if s.woken != nil {
		close(s.woken)
		s.woken = nil
	}
}

// wait releases mu until a wake, a time (unless zero) or a cancellation.
func (s *signal) wait(mu *sync.Mutex, until time.Time, cancelled <-chan struct{}) {
	if s.woken == nil {
		s.woken = make(chan struct{})
	}
	woken := s.woken
	mu.Unlock()
	defer mu.Lock()
	var expired <-chan time.Time
	if !until.IsZero() {
		timer := time.NewTimer(time.Until(until))
		defer timer.Stop()
		expired = timer.C
	}
	select {
	case <-woken:
	case <-expired:
	case <-cancelled:
	}
}

// sooner takes the zero time to mean never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
