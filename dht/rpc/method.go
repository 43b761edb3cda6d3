package rpc

import (
	"context"
	"fmt"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"
)

// None is the request or reply of a method that needs none.
type None struct{}

// Method is a protocol of one request and one reply.
type Method[Request, Reply any] Protocol

// Handler answers a method.
type Handler[Request, Reply any] func(ctx context.Context, from peer.ID, request Request) (Reply, error)

func (Handler[Request, Reply]) isHandler() {}

// Handle answers the method's calls, this peer's own included.
func (m Method[Request, Reply]) Handle(e *Endpoint, handler Handler[Request, Reply]) {
	e.mu.Lock()
	e.local[m.Name] = handler
	e.mu.Unlock()
	Protocol(m).Serve(e, func(ctx context.Context, s *Stream) error {
		request, err := Receive[Request](s)
		if err != nil {
			return err
		}
		reply, err := handler(ctx, s.Peer(), request)
		if err != nil {
			return err
		}
		return Send(s, reply)
	})
}

// Call asks a peer, which may be this one, and waits for its reply.
func (m Method[Request, Reply]) Call(ctx context.Context, e *Endpoint, to peer.ID, request Request) (Reply, error) {
	var none Reply
	if to == e.Self() {
		e.mu.Lock()
		handler, ok := e.local[m.Name].(Handler[Request, Reply])
		e.mu.Unlock()
		if !ok {
			return none, fmt.Errorf("this peer does not answer %s", m.Name)
		}
		if err := e.permit(Protocol(m), to); err != nil {
			return none, err
		}
		return handler(ctx, to, request)
	}
	s, err := Protocol(m).Open(ctx, e, to)
	if err != nil {
		return none, err
	}
	defer s.Close()
	return Ask[Reply](s, request)
}

// Ask sends a message on a stream and waits for the answer.
func Ask[Reply, Request any](s *Stream, request Request) (Reply, error) {
	if err := Send(s, request); err != nil {
		var none Reply
		return none, err
	}
	return Receive[Reply](s)
}

// fanOut bounds the streams that one Each has open.
const fanOut = 32

// Each calls fn for all the peers side by side, and returns each one's result.
func Each[T any](peers []peer.ID, fn func(peer.ID) T) []T {
	results := make([]T, len(peers))
	turns := make(chan struct{}, fanOut)
	var calls sync.WaitGroup
	for i, id := range peers {
		turns <- struct{}{}
		calls.Go(func() {
			results[i] = fn(id)
			<-turns
		})
	}
	calls.Wait()
	return results
}
