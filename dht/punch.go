package dht

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	"github.com/libp2p/go-libp2p/p2p/protocol/holepunch"
	"github.com/libp2p/go-libp2p/p2p/protocol/identify"
	"github.com/multiformats/go-multiaddr"

	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

const (
	punchTime = 5 * time.Second
	// Routers forget a hole after 30 seconds of silence, or more.
	holeTime = 15 * time.Second
	// A relayed connection is tried again, less often each time, and closed once it has been of no use for idleTime.
	firstPunchPause, lastPunchPause, idleTime = time.Second, 10 * time.Minute, 30 * time.Second
)

// mirrorMethod tells the caller where its newest QUIC connection comes from.
var mirrorMethod = rpc.Method[rpc.None, multiaddr.Multiaddr]{Name: "mirror", Role: member.Volunteer, Limit: 1 << 10}

// puncher turns relayed connections into direct ones. libp2p would learn this peer's outer address only from
// four peers that it reaches by QUIC, and a cluster may have one, which it reaches by TCP.
type puncher struct {
	node    *Node
	service *holepunch.Service

	mu       sync.Mutex
	outer    []multiaddr.Multiaddr
	mirrored time.Time
}

func (n *Node) startPunching() (err error) {
	n.puncher = &puncher{node: n}
	ids := n.host.(interface{ IDService() identify.IDService }).IDService()
	n.puncher.service, err = holepunch.NewService(n.host, ids, n.puncher.addresses, holepunch.DirectDialTimeout(punchTime))
	return err
}

// addresses returns where a hole would be. The service starts once there are any, so it is
// given those to listen on until there are better.
func (p *puncher) addresses() []multiaddr.Multiaddr {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := p.node
	self := n.View().Peer(n.ID())
	if len(self.Addrs) == 0 {
		return n.config.Network.Listen
	}
	if (len(p.outer) == 0 || time.Since(p.mirrored) > holeTime) && slices.ContainsFunc(n.host.Network().Conns(), func(c network.Conn) bool { return isRelayed(c.RemoteMultiaddr()) }) {
		p.outer = slices.DeleteFunc(rpc.Each(self.Relays, n.mirror), func(addr multiaddr.Multiaddr) bool { return addr == nil })
		p.mirrored = time.Now()
	}
	return multiaddr.Unique(slices.Concat(p.outer, self.Addrs))
}

// mirror returns nil if a relay cannot be reached by QUIC.
func (n *Node) mirror(relay peer.ID) multiaddr.Multiaddr {
	ctx, cancel := context.WithTimeout(n.ctx, silenceLimit)
	defer cancel()
	conn := n.dialled(relay)
	if conn == nil {
		return nil
	}
	addr := conn.RemoteMultiaddr()
	if port, err := addr.ValueForProtocol(multiaddr.P_TCP); err == nil { // a peer has one port for both
		addr = addr[:1].Encapsulate(multiaddr.StringCast("/udp/" + port + "/quic-v1"))
		probe, err := n.host.Network().(*swarm.Swarm).TransportForDialing(addr).Dial(ctx, addr, relay)
		if err != nil {
			return nil
		}
		defer closeProbe(probe)
	}
	outer, _ := mirrorMethod.Call(ctx, n.endpoint, relay, rpc.None{}) // without one, the connection stays relayed
	return outer
}

func (n *Node) handleMirror(ctx context.Context, from peer.ID, _ rpc.None) (multiaddr.Multiaddr, error) {
	// The caller's side of a handshake ends before this one.
	for since := time.Now(); time.Since(since) < probeEvery && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		for _, conn := range slices.Backward(n.host.Network().ConnsToPeer(from)) {
			if isQUIC(conn.RemoteMultiaddr()) {
				return conn.RemoteMultiaddr(), nil
			}
		}
	}
	return nil, errors.New("no QUIC connection has arrived")
}

// mind looks after a relayed connection for as long as it lasts. The service makes the first attempt by
// itself, which may be before either peer has a relay to tell it its address.
func (p *puncher) mind(ctx context.Context, conn network.Conn) {
	id := conn.RemotePeer()
	for pause, tried := firstPunchPause, time.Now(); !conn.IsClosed(); {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(pause, idleTime)):
		}
		switch route, connected := p.node.Route(id); {
		case !connected:
		case route.Via == "":
			if pause >= idleTime && len(conn.GetStreams()) == 0 {
				_ = conn.Close() // it carries nothing
			}
			pause = idleTime
		case conn.Stat().Direction == network.DirInbound && time.Since(tried) >= pause:
			_ = p.service.DirectConnect(id) // the relay still serves
			pause, tried = min(4*pause, lastPunchPause), time.Now()
		}
	}
}
