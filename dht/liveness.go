package dht

import (
	"context"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

const (
	// neighbourCount is how many peers are probed even when there is no work.
	neighbourCount = 12
	tick           = 250 * time.Millisecond
	probeEvery     = time.Second
	silenceLimit   = 3 * time.Second
	maxRedialPause = 30 * time.Second
	addressesEvery = 10 * time.Second
)

var pingMethod = rpc.Method[rpc.None, pong]{Name: "ping", Role: member.Volunteer, Limit: 1 << 10}

// pong carries the ledger's sums, so probing also spreads news.
type pong struct {
	_       struct{} `cbor:",toarray"`
	Running int
	Sums    []ledger.Sum
}

func (n *Node) handlePing(_ context.Context, from peer.ID, _ rpc.None) (pong, error) {
	sums, err := n.ledger.Sums(n.View().Peer(from).Role)
	return pong{Running: int(n.running.Load()), Sums: sums}, err
}

func (n *Node) connected(_ network.Network, conn network.Conn) {
	n.spawn(func(ctx context.Context) {
		id := conn.RemotePeer()
		n.roster.settle(id)
		if conn.Stat().Direction == network.DirOutbound {
			if err := n.greet(ctx, conn); err != nil {
				n.Log().Debug("a greeting failed", "peer", id, "error", err)
			}
		}
		if !n.roster.admitted(ctx, id) {
			_ = conn.Close()
		} else if isRelayed(conn.RemoteMultiaddr()) && n.puncher != nil {
			n.puncher.mind(ctx, conn)
		}
	})
}

func (n *Node) disconnected(_ network.Network, conn network.Conn) {
	n.spawn(func(ctx context.Context) {
		id, watched := conn.RemotePeer(), false
		n.roster.with(id, func(l *link) { watched = l.watched() })
		switch {
		case !watched && len(n.View().Peers()) > trimTo: // an idle connection to a distant peer may just have been trimmed
		case isRelayed(conn.RemoteMultiaddr()): // it may be the relay that is gone
			_, _ = n.roster.dial(ctx, id)
		default:
			n.roster.settle(id)
		}
	})
}

// neighbours returns the peers to probe: the nearest live ones, which share
// this peer's blocks, and one across each of the widest gaps in the key space,
// so that news crosses the cluster in few hops.
func (n *Node) neighbours() []peer.ID {
	view := n.View()
	ranked := slices.DeleteFunc(view.Nearest(string(n.ID()), len(view.Peers())), func(id peer.ID) bool {
		return id == n.ID() || !view.Peer(id).Up || view.Peer(id).Standing == member.Retired
	})
	if len(ranked) <= neighbourCount {
		return ranked
	}
	var chosen []peer.ID
	for far := len(ranked) - 1; len(chosen) < neighbourCount/3 && far >= neighbourCount; far /= 2 {
		chosen = append(chosen, ranked[far])
	}
	return append(chosen, ranked[:neighbourCount-len(chosen)]...)
}

// watch probes the neighbours and the peers in use, and redials lost ones.
func (n *Node) watch(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	changed := n.chooseNeighbours()
	last, awake, announced := time.Now(), time.Now(), time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			changed = n.chooseNeighbours()
			continue
		case <-ticker.C:
		}
		now := time.Now()
		if now.Sub(last) > probeEvery {
			awake = now // this peer was frozen, which is no fault of the others
		}
		last = now
		for _, p := range n.View().Peers() {
			if p.ID != n.ID() {
				n.tend(p, now, awake)
			}
		}
		if now.Sub(announced) > addressesEvery {
			announced = now
			n.spawn(n.stayInTouch)
		}
	}
}

func (n *Node) chooseNeighbours() (changed <-chan struct{}) {
	changed = n.Changed()
	neighbours := n.neighbours()
	for _, p := range n.View().Peers() {
		n.roster.with(p.ID, func(l *link) {
			l.neighbour = slices.Contains(neighbours, p.ID)
			n.roster.protect(p.ID, l)
		})
	}
	return changed
}

func (n *Node) stayInTouch(ctx context.Context) {
	if err := n.announceAddresses(); err != nil {
		n.Log().Warn("cannot announce this peer's addresses", "error", err)
	}
	n.meetContacts(ctx)
}

// tend starts whatever is due for one peer.
func (n *Node) tend(p member.Peer, now, awake time.Time) {
	var action func(context.Context, peer.ID)
	n.roster.with(p.ID, func(l *link) {
		switch {
		case !l.asked.IsZero() && min(now.Sub(l.asked), now.Sub(l.heard), now.Sub(awake)) > l.patience():
			l.asked, action = time.Time{}, n.cutOff
		case now.Before(l.due):
		case !l.asked.IsZero() && now.Sub(l.asked) > probeEvery && now.Sub(l.heard) < probeEvery:
			// Its answer is stuck behind its own data, and so are its probes of
			// this peer. It needs to hear from here all the same.
			l.due, action = now.Add(probeEvery), n.ping
		case l.busy || !p.Up && p.Standing == member.Retired:
		case !p.Up:
			l.busy, action = true, n.redial
		case l.watched():
			l.busy, l.asked, action = true, now, n.probe
		}
	})
	if action != nil {
		n.spawn(func(ctx context.Context) { action(ctx, p.ID) })
	}
}

// cutOff closes the connections to a silent peer, which fails every call to it.
func (n *Node) cutOff(_ context.Context, id peer.ID) {
	route, _ := n.Route(id)
	if _ = n.host.Network().ClosePeer(id); route.Via == "" { // else another relay is tried first
		n.roster.settle(id)
	}
}

func (n *Node) probe(ctx context.Context, id peer.ID) {
	n.ping(ctx, id)
	n.roster.with(id, func(l *link) { l.busy, l.asked, l.due = false, time.Time{}, time.Now().Add(probeEvery-tick) })
}

func (n *Node) ping(ctx context.Context, id peer.ID) {
	start := time.Now()
	reply, err := pingMethod.Call(ctx, n.endpoint, id, rpc.None{})
	if err != nil {
		return
	}
	pull := n.ledger.Differs(reply.Sums)
	n.roster.with(id, func(l *link) {
		l.running, l.roundTrip = reply.Running, (3*l.roundTrip+min(time.Since(start), silenceLimit))/4
		pull = pull && !l.pulling
		l.pulling = l.pulling || pull
	})
	if pull {
		n.spawn(func(ctx context.Context) {
			n.pull(ctx, id)
			n.roster.with(id, func(l *link) { l.pulling = false })
		})
	}
}

// redial tries a lost peer again, for ever, with growing pauses. Kademlia
// alone would never heal a partition.
func (n *Node) redial(ctx context.Context, id peer.ID) {
	_, err := n.roster.dial(ctx, id)
	if err != nil && n.lan != nil && n.lan.find(ctx, id) {
		_, err = n.roster.dial(ctx, id)
	}
	if err != nil {
		// Others may know a newer address; a look-up leaves it in the peerstore.
		lookup, cancel := context.WithTimeout(ctx, lookupTime)
		_, _ = n.kad.FindPeer(lookup, id)
		cancel()
	}
	n.roster.settle(id)
	n.roster.with(id, func(l *link) {
		l.busy = false
		if !n.View().Peer(id).Up {
			l.due = time.Now().Add(min(tick<<min(l.failures, 10), maxRedialPause))
			l.failures++
		}
	})
}
