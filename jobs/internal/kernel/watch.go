package kernel

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// Watch lets the engine see whether a task's code gets on, and where it is.
type Watch struct {
	// OnKey, if set, is told of each key in place of the watch.
	OnKey func(Key)

	asked atomic.Bool

	mu    sync.Mutex
	batch Batch
	key   *Key
}

// Guard returns once ended is closed or ctx ends, or with a fault if the code gives no sign
// of life for the timeout.
func (w *Watch) Guard(ctx context.Context, ended <-chan struct{}, timeout time.Duration) error {
	const checks = 8
	ticker := time.NewTicker(max(timeout/checks, time.Millisecond))
	defer ticker.Stop()
	defer w.asked.Store(true) // so that the code looks up at its next record
	for silent := 0; silent < checks; {
		select {
		case <-ended:
			return nil
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			if silent++; !w.asked.Swap(true) {
				silent = 0
			}
		}
	}
	return &Fault{Message: fmt.Sprintf("a task made no progress for %s; look for an endless loop, or raise --task-timeout", timeout)}
}

// Asked is cheap enough to call for each record.
func (w *Watch) Asked() bool { return w.asked.Load() }

// Answer gives a sign of life.
func (w *Watch) Answer() { w.asked.Store(false) }

func (w *Watch) enter(batch Batch) {
	w.Answer()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.batch = batch
}

// EnterKey notes the key that careful code is about to take.
func (w *Watch) EnterKey(key Key) {
	if w.OnKey != nil {
		w.OnKey(key)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.key = &key
}

// Blame adds to a fault the record or key that the code is at, if that is known.
func (w *Watch) Blame(err error) error {
	cause, ok := errors.AsType[*Fault](err)
	if !ok || cause.Record != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	fault := *cause
	if fault.Key == nil {
		fault.Key = w.key
	}
	if w.batch.Source == nil {
		return &fault
	}
	// The code says where it is, but is not trusted to name the start of a record.
	record, rest := w.batch.SplitNear(0)
	if fault.At == nil && len(rest.Text) > 0 {
		return &fault
	}
	for fault.At != nil && len(rest.Text) > 0 && rest.Offset <= *fault.At {
		record, rest = rest.SplitNear(0)
	}
	record.Text = bytes.Clone(record.Text)
	fault.Record = &record
	return &fault
}
