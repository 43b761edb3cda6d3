package dht

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
)

// admissionTime is how long a stranger has to prove that it belongs.
const admissionTime = 10 * time.Second

// Each stream may buffer a whole window, so strangers get few.
const (
	streamsPerStranger = 32
	strangersStreams   = 256
)

// admissions says which peers have proved that they belong, and how they are.
type admissions interface {
	knows(peer.ID) bool
	up(peer.ID) bool
	linked(peer.ID) bool
	// admitted is knows, but waits a while for it to become true.
	admitted(context.Context, peer.ID) bool
}

// nobody is the admissions of a host that answers no one.
type nobody struct{}

func (nobody) knows(peer.ID) bool                     { return false }
func (nobody) up(peer.ID) bool                        { return false }
func (nobody) linked(peer.ID) bool                    { return false }
func (nobody) admitted(context.Context, peer.ID) bool { return false }

// gate holds back every stream of a peer that has not been admitted. libp2p
// passes all streams, its own and Kademlia's too, through the resource manager
// before a handler sees them, so no protocol can be forgotten.
type gate struct {
	network.ResourceManager
	admissions admissions
	ctx        context.Context
	stop       context.CancelFunc

	mu        sync.Mutex
	strangers map[peer.ID]int // their open streams
	total     int
}

func newGate(resources network.ResourceManager, a admissions) *gate {
	ctx, stop := context.WithCancel(context.Background())
	return &gate{ResourceManager: resources, admissions: a, ctx: ctx, stop: stop, strangers: map[peer.ID]int{}}
}

func (g *gate) OpenStream(id peer.ID, direction network.Direction) (network.StreamManagementScope, error) {
	scope, err := g.ResourceManager.OpenStream(id, direction)
	if err != nil || g.admissions.knows(id) {
		return scope, err
	}
	ctx, stop := context.WithCancel(g.ctx)
	s := &gatedStream{scope, g, id, ctx, sync.OnceFunc(func() { stop(); g.count(id, -1) })}
	if !g.count(id, +1) {
		s.Done()
		return nil, network.ErrResourceLimitExceeded
	}
	return s, nil
}

// count reports whether strangers' streams are within their limits.
func (g *gate) count(id peer.ID, change int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.total += change
	if g.strangers[id] += change; g.strangers[id] == 0 {
		delete(g.strangers, id)
	}
	return g.strangers[id] <= streamsPerStranger && g.total <= strangersStreams
}

func (g *gate) Close() error {
	g.stop()
	return g.ResourceManager.Close()
}

// gatedStream is a stream whose peer was a stranger when it was opened.
type gatedStream struct {
	network.StreamManagementScope
	gate    *gate
	peer    peer.ID
	ctx     context.Context
	release func()
}

func (s *gatedStream) SetProtocol(id protocol.ID) error {
	if id != helloProtocol.ID() && id != joinProtocol.ID() {
		if !s.gate.admissions.admitted(s.ctx, s.peer) {
			return errors.New("the peer has not been admitted")
		}
		s.release()
	}
	return s.StreamManagementScope.SetProtocol(id)
}

func (s *gatedStream) Done() {
	s.release()
	s.StreamManagementScope.Done()
}
