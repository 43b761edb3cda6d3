package jobs

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/rpc"
)

const perMessage = 1024

// mailbox queues orders or events, so that a slow link never holds up their source.
type mailbox[T any] struct {
	mu    sync.Mutex
	queue []T
	wake  chan struct{}
}

func newMailbox[T any]() *mailbox[T] { return &mailbox[T]{wake: make(chan struct{}, 1)} }

func (m *mailbox[T]) put(v T) {
	m.mu.Lock()
	m.queue = append(m.queue, v)
	m.mu.Unlock()
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

func (m *mailbox[T]) take() (batch []T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	batch, m.queue = m.queue, nil
	return batch
}

// drain hands the mail to fn, in batches, until it fails or ctx ends.
func (m *mailbox[T]) drain(ctx context.Context, fn func([]T) error) error {
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-m.wake:
		}
		if err := fn(m.take()); err != nil {
			return err
		}
	}
}

// converse sends mail down a stream and passes on the batches that come back, until
// either fails or ctx ends. The caller must then end the stream, and call wait.
func converse[Out, In any](ctx context.Context, stream *rpc.Stream, mail *mailbox[Out], take func([]In) error) (wait func(), err error) {
	ctx, stop := context.WithCancelCause(ctx)
	var receiving sync.WaitGroup
	receiving.Go(func() {
		for ctx.Err() == nil {
			batch, err := rpc.Receive[[]In](stream)
			if err == nil {
				err = take(batch)
			}
			if err != nil {
				stop(err)
			}
		}
	})
	err = mail.drain(ctx, func(batch []Out) (err error) {
		for chunk := range slices.Chunk(batch, perMessage) {
			err = cmp.Or(err, rpc.Send(stream, chunk))
		}
		return err
	})
	if !fault.Is(err, fault.Unavailable) { // of a broken stream, receiving can say more
		stop(err)
	}
	<-ctx.Done()
	stop(nil)
	return receiving.Wait, context.Cause(ctx)
}
