// Package rpc gives peers typed calls and streams over libp2p. Each protocol
// states the role that both ends must have and the size of its largest
// message; errors cross the wire with their fault.Code.
package rpc

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
)

// Prefix starts the name of every protocol, and carries the wire version.
const Prefix = "/shoal/1"

// Roster tells an Endpoint who is who, and learns from it who is alive.
type Roster interface {
	View() member.View
	// Connect returns the best connection to a peer, dialling if there is none.
	Connect(ctx context.Context, id peer.ID) (network.Conn, error)
	// Watch probes a peer until done is called, and cuts it off if it is silent.
	Watch(id peer.ID) (done func())
	// Heard notes that bytes have just come from a peer.
	Heard(id peer.ID)
}

// Endpoint makes and answers one peer's calls.
type Endpoint struct {
	ctx    context.Context
	stop   context.CancelFunc
	host   host.Host
	roster Roster
	log    *slog.Logger

	mu       sync.Mutex
	local    map[string]localHandler
	handlers sync.WaitGroup
}

// localHandler is a method's handler, kept for calls that a peer makes to itself.
type localHandler interface{ isHandler() }

// NewEndpoint returns an endpoint with no protocols yet.
func NewEndpoint(h host.Host, roster Roster, log *slog.Logger) *Endpoint {
	ctx, stop := context.WithCancel(context.Background())
	return &Endpoint{ctx: ctx, stop: stop, host: h, roster: roster, log: log, local: map[string]localHandler{}}
}

// Self returns this peer's ID.
func (e *Endpoint) Self() peer.ID { return e.host.ID() }

// Close cancels the running handlers and waits for them.
func (e *Endpoint) Close() {
	e.mu.Lock()
	e.stop()
	e.mu.Unlock()
	e.handlers.Wait()
}

// Protocol is a kind of stream.
type Protocol struct {
	Name  string
	Role  member.Role // the least that each end must have
	Limit int         // bytes in one message
}

// ID returns the protocol's name in libp2p.
func (p Protocol) ID() protocol.ID { return protocol.ID(Prefix + "/" + p.Name) }

// Serve answers the protocol's streams. An error from the handler is sent as
// the stream's last message.
func (p Protocol) Serve(e *Endpoint, handler func(context.Context, *Stream) error) {
	e.host.SetStreamHandler(p.ID(), func(raw network.Stream) {
		if !e.enter() {
			_ = raw.Reset()
			return
		}
		defer e.handlers.Done()
		s := p.wrap(e.ctx, raw, raw)
		e.introduce(s)
		defer s.Close()
		if err := e.answer(p, s, handler); err != nil {
			e.log.Debug("refused a call", "protocol", p.Name, "peer", s.name, "error", err)
			s.Fail(err)
		}
	})
}

func (e *Endpoint) enter() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ctx.Err() != nil {
		return false
	}
	e.handlers.Add(1)
	return true
}

func (e *Endpoint) answer(p Protocol, s *Stream, handler func(context.Context, *Stream) error) (err error) {
	defer func() { // a bug that one message reaches must not take the peer down
		if cause := recover(); cause != nil {
			e.log.Error("a handler panicked", "protocol", p.Name, "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("the peer failed while handling %s", p.Name)
		}
	}()
	if err := e.permit(p, s.Peer()); err != nil {
		return err
	}
	defer e.roster.Watch(s.Peer())()
	return handler(e.ctx, s)
}

// Open starts a stream to another peer. It breaks when ctx ends or the peer is
// found dead.
func (p Protocol) Open(ctx context.Context, e *Endpoint, to peer.ID) (*Stream, error) {
	if err := e.permit(p, to); err != nil {
		return nil, err
	}
	var s *Stream
	conn, err := e.roster.Connect(ctx, to)
	if err == nil {
		s, err = p.Dial(ctx, conn)
	}
	if err != nil {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		e.log.Debug("cannot reach a peer", "peer", e.nameOf(to), "error", err)
		return nil, fault.Errorf(fault.Unavailable, "cannot reach peer %s", e.nameOf(to))
	}
	e.introduce(s)
	unwrap, unwatch := s.release, e.roster.Watch(to)
	s.release = func() { unwrap(); unwatch() }
	return s, nil
}

func (e *Endpoint) permit(p Protocol, other peer.ID) error {
	view := e.roster.View()
	for _, id := range []peer.ID{other, e.Self()} {
		if role := view.Peer(id).Role; role < p.Role {
			return fault.Errorf(fault.Denied, "peer %s has the role %s, and %s needs %s", e.nameOf(id), role, p.Name, p.Role)
		}
	}
	return nil
}

func (e *Endpoint) introduce(s *Stream) {
	id := s.Peer()
	s.name, s.heard = e.nameOf(id), func() { e.roster.Heard(id) }
}

func (e *Endpoint) nameOf(id peer.ID) string { return e.roster.View().Label(id) }
