package dht

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"

	"github.com/shoalmr/shoal/dht/member"
)

// inUseTag keeps a connection from being trimmed.
const inUseTag = "shoal/in-use"

// roster keeps the view: who has been admitted, and who is up. A peer is
// taken to be up until this one finds otherwise.
type roster struct {
	host host.Host
	log  *slog.Logger
	view atomic.Pointer[member.View]

	mu      sync.Mutex
	changed chan struct{}
	links   map[peer.ID]*link
}

// link is what is known of the way to one admitted peer.
type link struct {
	neighbour bool
	uses      int // open streams
	heard     time.Time
	roundTrip time.Duration // smoothed
	running   int           // tasks, as last reported

	busy     bool      // a probe or redial is under way
	asked    time.Time // when an unanswered probe was sent
	due      time.Time // when the next is to start
	failures int       // redials in a row
	pulling  bool
}

func (l *link) watched() bool { return l.neighbour || l.uses > 0 }

// patience is how long the peer may stay silent, stretched for a slow link.
func (l *link) patience() time.Duration { return silenceLimit + 4*l.roundTrip }

func newRoster(log *slog.Logger) *roster {
	r := &roster{log: log, changed: make(chan struct{}), links: map[peer.ID]*link{}}
	r.view.Store(&member.View{})
	return r
}

func (r *roster) View() member.View { return *r.view.Load() }

func (r *roster) changes() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.changed
}

// admit adds a peer, or updates its profile.
func (r *roster) admit(p member.Peer) {
	if p.ID != r.host.ID() {
		r.host.Peerstore().UpdateAddrs(p.ID, peerstore.PermanentAddrTTL, 0)
		r.host.Peerstore().AddAddrs(p.ID, slices.Concat(p.Addrs, through(p.Relays)), peerstore.PermanentAddrTTL)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	p.Up, p.Since = true, time.Now()
	if l, known := r.links[p.ID]; !known {
		r.links[p.ID] = &link{}
	} else if l.due = (time.Time{}); !r.View().Peer(p.ID).Up {
		p.Up, p.Since = false, r.View().Peer(p.ID).Since
	}
	r.publish(p)
}

func (r *roster) knows(id peer.ID) bool { return r.View().Peer(id).Role != member.Outsider }

// up is false for this peer, which cannot be its own relay.
func (r *roster) up(id peer.ID) bool { return id != r.host.ID() && r.View().Peer(id).Up }

func (r *roster) linked(id peer.ID) bool { return bestConn(r.host.Network(), id) != nil }

func (r *roster) admitted(ctx context.Context, id peer.ID) bool {
	ctx, cancel := context.WithTimeout(ctx, admissionTime)
	defer cancel()
	return r.await(ctx, func() bool { return r.knows(id) })
}

// await reports whether a condition on the view came true before ctx ended.
func (r *roster) await(ctx context.Context, condition func() bool) bool {
	for {
		changed := r.changes()
		if condition() {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// settle marks a peer up or down by whether it is connected. Checking under
// the lock keeps a late notice from undoing a newer one.
func (r *roster) settle(id peer.ID) {
	r.with(id, func(l *link) {
		p, up := r.View().Peer(id), id == r.host.ID() || len(r.host.Network().ConnsToPeer(id)) > 0
		if p.Up == up {
			return
		}
		p.Up, p.Since, l.failures, l.due, l.running = up, time.Now(), 0, time.Time{}, 0
		r.publish(p)
		r.log.Info("a peer changed state", "peer", r.View().Label(id), "up", up)
	})
}

func (r *roster) publish(p member.Peer) {
	view := r.View().With(p)
	r.view.Store(&view)
	close(r.changed)
	r.changed = make(chan struct{})
}

// with calls fn, under the lock, on the link to an admitted peer.
func (r *roster) with(id peer.ID, fn func(*link)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l, known := r.links[id]; known {
		fn(l)
	}
}

func (r *roster) Heard(id peer.ID) {
	r.with(id, func(l *link) { l.heard = time.Now() })
}

func (r *roster) Watch(id peer.ID) (done func()) {
	done = func() {}
	r.with(id, func(l *link) {
		l.uses++
		r.protect(id, l)
		done = func() {
			r.with(id, func(l *link) {
				l.uses--
				r.protect(id, l)
			})
		}
	})
	return done
}

func (r *roster) protect(id peer.ID, l *link) {
	if l.watched() {
		r.host.ConnManager().Protect(id, inUseTag)
	} else {
		r.host.ConnManager().Unprotect(id, inUseTag)
	}
}

func (r *roster) Connect(ctx context.Context, id peer.ID) (network.Conn, error) {
	if conn := bestConn(r.host.Network(), id); conn != nil {
		return conn, nil
	}
	// Nobody waits for a peer that is known to be down; redials find it again.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		r.await(ctx, func() bool { return !r.View().Peer(id).Up })
	}()
	return r.dial(ctx, id)
}

func (r *roster) dial(ctx context.Context, id peer.ID) (network.Conn, error) {
	conn, err := r.dialOnce(ctx, id)
	for since := time.Now(); outdated(conn, err) && ctx.Err() == nil && time.Since(since) < punchTime+probeEvery; {
		time.Sleep(tick)
		conn, err = r.dialOnce(ctx, id)
	}
	if ctx.Err() == nil {
		r.settle(id)
	}
	return conn, err
}

// outdated reports whether a dial's outcome is that of an earlier one through a relay. The swarm
// repeats those for as long as any dial to the peer is under way, as one is while a hole is punched.
func outdated(conn network.Conn, err error) bool {
	if err != nil {
		return strings.Contains(err.Error(), "concurrent active dial succeeded")
	}
	return conn.IsClosed() && isRelayed(conn.RemoteMultiaddr())
}

func (r *roster) dialOnce(ctx context.Context, id peer.ID) (network.Conn, error) {
	patience := silenceLimit
	r.with(id, func(l *link) { patience = l.patience() + time.Duration(min(l.failures, 5))*time.Second })
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if s, ok := r.host.Network().(*swarm.Swarm); ok {
		s.Backoff().Clear(id) // redials have their own pace
	}
	return r.host.Network().DialPeer(ctx, id)
}
