package dht

import (
	"cmp"
	"context"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"
	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

// Every peer relays for the cluster, and the gate keeps all others out. No peer has to know whether it
// can be dialled: each keeps a place at a few that it has dialled and that have an address beyond its own network, and
// names those in its record.
const (
	wantedRelays = 3
	triedAtOnce  = 6
	// A place lasts as long as its connection. It outlasts any clock's error, as both ends check its end.
	placeTime = 100 * 365 * 24 * time.Hour
	// A peer that could not be a relay is asked again, less often each time.
	firstRelayPause, lastRelayPause = 2 * time.Second, 5 * time.Minute
)

func (n *Node) startRelaying() (err error) {
	n.relay, err = relay.New(n.host, relay.WithResources(relay.Resources{
		ReservationTTL: placeTime, BufferSize: 32 << 10, MaxCircuits: maxStreamsPerPeer,
		MaxReservations: maxConns, MaxReservationsPerIP: maxConns, MaxReservationsPerASN: maxConns,
	}))
	return err
}

// places is where this peer can be reached.
type places struct {
	node    *Node
	held    map[peer.ID]place
	refused map[peer.ID]refusal
}

type place struct {
	conn    network.Conn
	reach   reach
	unwatch func()
}

type refusal struct {
	until time.Time
	pause time.Duration
}

// reach is from how far an address can be dialled.
type reach int

const (
	nearby    reach = iota // it is on this machine, or private and on one of its networks
	adjoining              // it is public, but on one of its networks, and so perhaps behind the same firewall
	private                // it is on another private network
	public
)

func reachOf(addr multiaddr.Multiaddr, own []*net.IPNet) reach {
	ip, err := manet.ToIP(addr)
	switch near := err == nil && (ip.IsLoopback() || within(ip, own)); {
	case manet.IsPublicAddr(addr) && near:
		return adjoining
	case manet.IsPublicAddr(addr):
		return public
	case near:
		return nearby
	}
	return private
}

// reachOn is the reach of the peer that a connection leads to. One on this network may have a public address too.
func (n *Node) reachOn(conn network.Conn, own []*net.IPNet) reach {
	dialled := reachOf(conn.RemoteMultiaddr(), own)
	if dialled < private && slices.ContainsFunc(n.View().Peer(conn.RemotePeer()).Addrs, func(addr multiaddr.Multiaddr) bool { return reachOf(addr, own) == public }) {
		return public
	}
	return dialled
}

func within(ip net.IP, networks []*net.IPNet) bool {
	return slices.ContainsFunc(networks, func(network *net.IPNet) bool { return network.Contains(ip) })
}

// ownNetworks returns none if the system does not tell.
func ownNetworks() (networks []*net.IPNet) {
	addrs, _ := net.InterfaceAddrs()
	for _, addr := range addrs {
		if network, ok := addr.(*net.IPNet); ok {
			networks = append(networks, network)
		}
	}
	return networks
}

// keep renews the places whenever the cluster changes.
func (p *places) keep(ctx context.Context) {
	for ctx.Err() == nil {
		changed := p.node.Changed()
		p.renew(ctx)
		select {
		case <-ctx.Done():
		case <-changed:
			time.Sleep(tick) // so that a burst of news takes one round
		case <-time.After(firstRelayPause):
		}
	}
}

// renew drops the places that are lost, asks for better ones, and announces the result.
func (p *places) renew(ctx context.Context) {
	for id, held := range p.held {
		if held.conn.IsClosed() {
			p.leave(id)
		}
	}
	own := ownNetworks()
	candidates := p.candidates(own)
	for i, taken := range rpc.Each(candidates, func(id peer.ID) network.Conn { return p.ask(ctx, id) }) {
		if id := candidates[i]; taken != nil && p.node.reachOn(taken, own) > nearby {
			p.held[id] = place{taken, p.node.reachOn(taken, own), p.node.roster.Watch(id)}
			delete(p.refused, id)
		} else {
			pause := min(max(2*p.refused[id].pause, firstRelayPause), lastRelayPause)
			p.refused[id] = refusal{time.Now().Add(pause), pause}
		}
	}
	named := p.node.View().Peer(p.node.ID()).Relays
	ids := slices.SortedFunc(maps.Keys(p.held), func(a, b peer.ID) int {
		return cmp.Or(cmp.Compare(p.held[b].reach, p.held[a].reach), firstIf(slices.Contains(named, a), slices.Contains(named, b)), cmp.Compare(a, b))
	})
	for ; len(ids) > wantedRelays; ids = ids[:len(ids)-1] {
		p.leave(ids[len(ids)-1])
	}
	slices.Sort(ids)
	if err := p.node.announce(func(c *card) { c.Profile.Relays = ids }); err != nil {
		p.node.Log().Warn("cannot announce this peer's relays", "error", err)
	}
}

// firstIf orders two things, of which those that meet a condition come first.
func firstIf(a, b bool) int {
	if a == b {
		return 0
	} else if a {
		return -1
	}
	return 1
}

func (p *places) leave(id peer.ID) {
	p.held[id].unwatch()
	delete(p.held, id)
}

// candidates returns the peers to ask next: those that would be better than a place that is held or
// lacking. Among equals, those that have been dialled come first, and then the nearest, which spreads the load.
func (p *places) candidates(own []*net.IPNet) []peer.ID {
	n, view, toBeat := p.node, p.node.View(), nearby
	if len(p.held) == wantedRelays {
		toBeat = slices.MinFunc(slices.Collect(maps.Values(p.held)), func(a, b place) int { return cmp.Compare(a.reach, b.reach) }).reach
	}
	reaches := map[peer.ID]reach{}
	for _, other := range view.Peers() {
		if _, held := p.held[other.ID]; held || other.ID == n.ID() || !other.Up || other.Standing != member.Staying || time.Now().Before(p.refused[other.ID].until) {
			continue
		}
		for _, addr := range other.Addrs {
			if r := reachOf(addr, own); r > toBeat {
				reaches[other.ID] = max(reaches[other.ID], r)
			}
		}
	}
	if len(reaches) == 0 {
		return nil
	}
	ids := slices.DeleteFunc(view.Nearest(string(n.ID()), len(view.Peers())), func(id peer.ID) bool { return reaches[id] == nearby })
	slices.SortStableFunc(ids, func(a, b peer.ID) int {
		return cmp.Or(cmp.Compare(reaches[b], reaches[a]), firstIf(n.dialled(a) != nil, n.dialled(b) != nil))
	})
	return ids[:min(len(ids), triedAtOnce)]
}

// dialled returns a connection that shows that a peer can be dialled, unlike one through a hole in its router.
func (n *Node) dialled(id peer.ID) network.Conn {
	for _, conn := range n.host.Network().ConnsToPeer(id) {
		addr := conn.RemoteMultiaddr()
		announced := func(own multiaddr.Multiaddr) bool {
			return own.Equal(addr) || has(own, multiaddr.P_DNS) && own[1:].Equal(addr[1:])
		}
		if conn.Stat().Direction == network.DirOutbound && (isTCP(addr) || slices.ContainsFunc(n.View().Peer(id).Addrs, announced)) {
			return conn
		}
	}
	return nil
}

// ask returns the connection on which a peer has given a place, or nil.
func (p *places) ask(ctx context.Context, id peer.ID) network.Conn {
	n := p.node
	if n.dialled(id) == nil {
		// Most cannot be dialled, which neither makes them down nor is worth a relayed connection.
		_, _ = n.roster.dialOnce(network.WithForceDirectDial(ctx, "relay"), id)
	}
	conn := n.dialled(id)
	if conn == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, admissionTime)
	defer cancel()
	if _, err := client.Reserve(ctx, n.host, peer.AddrInfo{ID: id}); err != nil {
		n.Log().Debug("a peer will not relay", "peer", id, "error", err)
		return nil
	}
	return conn
}
