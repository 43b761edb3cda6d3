package dht

import (
	"context"
	"errors"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
)

// admissionTime is how long a stranger has to prove that it belongs.
const admissionTime = 10 * time.Second

// gate holds back every stream of a peer that has not been admitted. libp2p
// passes all streams, its own and Kademlia's too, through the resource manager
// before a handler sees them, so no protocol can be forgotten.
type gate struct {
	network.ResourceManager
	admitted func(context.Context, peer.ID) bool
	ctx      context.Context
	stop     context.CancelFunc
}

func newGate(resources network.ResourceManager, admitted func(context.Context, peer.ID) bool) *gate {
	ctx, stop := context.WithCancel(context.Background())
	return &gate{resources, admitted, ctx, stop}
}

func (g *gate) OpenStream(id peer.ID, direction network.Direction) (network.StreamManagementScope, error) {
	scope, err := g.ResourceManager.OpenStream(id, direction)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(g.ctx)
	return &gatedStream{scope, g, id, ctx, stop}, nil
}

func (g *gate) Close() error {
	g.stop()
	return g.ResourceManager.Close()
}

type gatedStream struct {
	network.StreamManagementScope
	gate *gate
	peer peer.ID
	ctx  context.Context
	stop context.CancelFunc
}

func (s *gatedStream) SetProtocol(id protocol.ID) error {
	if id != helloProtocol.ID() && id != joinProtocol.ID() && !s.gate.admitted(s.ctx, s.peer) {
		return errors.New("the peer has not been admitted")
	}
	return s.StreamManagementScope.SetProtocol(id)
}

func (s *gatedStream) Done() {
	s.stop()
	s.StreamManagementScope.Done()
}
