package dht

import (
	"cmp"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/multiformats/go-multiaddr"
)

// QUIC costs three times TCP's processor time, and a relay another peer's bandwidth. So
// each way has a head start on the next.
const quicDelay, relayDelay = 500 * time.Millisecond, 750 * time.Millisecond

// Route is how one peer reaches another.
type Route struct {
	Peer peer.ID
	Via  peer.ID `cbor:",omitempty"` // the relay, unless the route is direct
}

func has(addr multiaddr.Multiaddr, protocol int) bool {
	return slices.ContainsFunc(addr, func(c multiaddr.Component) bool { return c.Code() == protocol })
}

func isRelayed(addr multiaddr.Multiaddr) bool { return has(addr, multiaddr.P_CIRCUIT) }

func isTCP(addr multiaddr.Multiaddr) bool { return has(addr, multiaddr.P_TCP) && !isRelayed(addr) }

func isQUIC(addr multiaddr.Multiaddr) bool { return has(addr, multiaddr.P_QUIC_V1) && !isRelayed(addr) }

// relayOf returns the relay in an address, if it has one.
func relayOf(addr multiaddr.Multiaddr) peer.ID {
	relay, circuit := multiaddr.SplitFunc(addr, func(c multiaddr.Component) bool { return c.Code() == multiaddr.P_CIRCUIT })
	if circuit == nil {
		return ""
	}
	_, id := peer.SplitAddr(relay)
	return id
}

// through returns the addresses of a peer that has these relays, whose own are looked up when they are dialled.
func through(relays []peer.ID) (addrs []multiaddr.Multiaddr) {
	for _, relay := range relays {
		if addr, err := multiaddr.NewMultiaddr("/p2p/" + relay.String() + "/p2p-circuit"); err == nil {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

func delayOf(addr multiaddr.Multiaddr) time.Duration {
	switch {
	case isRelayed(addr):
		return relayDelay
	case isTCP(addr):
		return 0
	default:
		return quicDelay
	}
}

// rankDials puts relays that are not connected last. One that has just been lost may still count as up,
// and would hold up the others, as a peer's relays are tried in turn.
func rankDials(a admissions) network.DialRanker {
	return func(addrs []multiaddr.Multiaddr) []network.AddrDelay {
		ranked := make([]network.AddrDelay, len(addrs))
		for i, addr := range addrs {
			if ranked[i] = (network.AddrDelay{Addr: addr, Delay: delayOf(addr)}); isRelayed(addr) && !a.linked(relayOf(addr)) {
				ranked[i].Delay += quicDelay
			}
		}
		return ranked
	}
}

// bestConn returns nil if there is none. Of equals it takes the newest, which is the
// likeliest to be alive after a peer has restarted.
func bestConn(n network.Network, id peer.ID) network.Conn {
	conns := slices.DeleteFunc(n.ConnsToPeer(id), network.Conn.IsClosed)
	if slices.Reverse(conns); len(conns) == 0 {
		return nil
	}
	return slices.MinFunc(conns, func(a, b network.Conn) int {
		return cmp.Compare(delayOf(a.RemoteMultiaddr()), delayOf(b.RemoteMultiaddr()))
	})
}

// Route returns how this peer reaches another, if they are connected.
func (n *Node) Route(id peer.ID) (_ Route, connected bool) {
	conn := bestConn(n.host.Network(), id)
	if conn == nil {
		return Route{}, false
	}
	return Route{id, relayOf(conn.RemoteMultiaddr())}, true
}
