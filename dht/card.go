package dht

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/wire"
)

const (
	peerSubject   = "peer"
	maxPeerRecord = 192 << 10
	maxAddrs      = 32
)

// ErrTwin is why the younger of two peers with one identity must stop.
var ErrTwin = errors.New("a peer with the same identity is already running, so this home is a copy of its home; to add a machine, join with a new --home")

// card is the body of a peer's record. It proves its author's membership by itself.
type card struct {
	Profile member.Profile
	Chain   member.Chain
	// Run tells one start of a peer from another. Answers is the other run, if any,
	// whose card this one last had to replace.
	Run, Answers int64
}

// own is what this peer says of itself.
type own struct {
	mu     sync.Mutex
	card   card
	record atomic.Pointer[ledger.Record]
}

func newOwn(config Config) *own {
	// A wrong clock can only change which of two twins stops.
	run := config.Now().UnixNano() + rand.Int64N(1e6)
	return &own{card: card{Profile: config.Profile, Chain: config.Identity.Chain, Run: run}}
}

func readCard(r ledger.Record) (card, error) {
	if r.Subject == peerSubject && len(r.Body) <= maxPeerRecord {
		if c, err := wire.DecodeWithin[card](wire.Few, r.Body); err == nil && len(c.Profile.Addrs) <= maxAddrs && len(c.Profile.Relays) <= maxAddrs && c.Profile.Slots >= 0 {
			return c, nil
		}
	}
	return card{}, fault.Errorf(fault.Invalid, "malformed peer record")
}

// readPeer returns the peer that a record describes, if its card proves that it belongs.
func (n *Node) readPeer(r ledger.Record) (member.Peer, card, error) {
	c, err := readCard(r)
	if err != nil {
		return member.Peer{}, c, err
	}
	role, err := c.Chain.Role(n.config.Identity.Cluster, r.Author)
	if err != nil {
		return member.Peer{}, c, fault.Errorf(fault.Denied, "%v", err)
	}
	p := member.Peer{Profile: c.Profile, ID: r.Author, Role: role}
	p.Zone = cmp.Or(p.Zone, p.ID.String()) // a zone of its own
	return p, c, nil
}

// loadPeers fills the roster from the ledger, and keeps it filled.
func (n *Node) loadPeers() error {
	run := n.own.card.Run
	n.ledger.Register(ledger.Peers, ledger.Rules{
		Check: func(r ledger.Record) error {
			_, _, err := n.readPeer(r)
			return err
		},
		Index: func(tx *db.Tx, _ ledger.ID, r ledger.Record) error {
			p, c, err := n.readPeer(r)
			if p.ID == n.ID() && c.Run != run {
				tx.OnCommit(func() { n.spawn(func(ctx context.Context) { n.answer(ctx, c) }) })
			} else {
				tx.OnCommit(func() { n.roster.admit(p) })
			}
			return err
		},
	})
	records, err := n.ledger.About(ledger.Peers, peerSubject)
	for _, r := range records {
		p, _, failure := n.readPeer(r)
		if err = errors.Join(err, failure); failure == nil {
			n.roster.admit(p)
		}
	}
	return err
}

// answer deals with a card in this peer's name from another run. That run may be
// long over, if this home comes from a backup. If it has answered this one, it is a
// twin that is running now.
func (n *Node) answer(ctx context.Context, other card) {
	err := n.announce(func(c *card) {
		if other.Answers == c.Run && other.Run < c.Run {
			n.config.Fail(ErrTwin)
		}
		c.Answers = other.Run
	})
	if err == nil { // the others may be probing the twin in this peer's place
		_, err = n.Publish(ctx, []ledger.Record{*n.own.record.Load()}, nil, nil)
	}
	n.Log().Warn("another copy of this home has been running; if it still is, the one that started later will stop", "addresses", other.Profile.Addrs)
	if err != nil {
		n.Log().Warn("cannot announce this peer", "error", err)
	}
}

func (n *Node) announceAddresses() error {
	// The network's own list may be a minute old.
	addrs, err := manet.ResolveUnspecifiedAddresses(slices.DeleteFunc(n.host.Network().ListenAddresses(), isRelayed), nil)
	if err != nil {
		return err
	}
	addrs = slices.DeleteFunc(addrs, manet.IsIP6LinkLocal)
	if slices.SortFunc(addrs, multiaddr.Multiaddr.Compare); n.lan != nil {
		n.lan.announce(addrs)
	}
	if forwarded := n.forwarded.Load(); forwarded != nil {
		addrs = slices.Concat(*forwarded, addrs)
	}
	addrs = slices.Concat(n.config.Network.Announce, addrs)
	return n.announceAt(addrs[:min(len(addrs), maxAddrs)])
}

func (n *Node) announceAt(addrs []multiaddr.Multiaddr) error {
	return n.announce(func(c *card) { c.Profile.Addrs = addrs })
}

// SetStanding tells every member in reach whether this peer is staying, and hands
// them its ledger. It returns those that heard, and this one. A restarted peer is staying.
func (n *Node) SetStanding(ctx context.Context, standing member.Standing) ([]peer.ID, error) {
	if err := n.announce(func(c *card) { c.Profile.Standing = standing }); err != nil {
		return nil, err
	}
	return n.Publish(ctx, []ledger.Record{*n.own.record.Load()}, []string{ledger.Everyone}, nil)
}

// announce changes this peer's card, and puts it in the ledger unless it is there.
func (n *Node) announce(change func(*card)) error {
	n.own.mu.Lock()
	defer n.own.mu.Unlock()
	change(&n.own.card)
	r := ledger.Record{Kind: ledger.Peers, Author: n.ID(), Subject: peerSubject, Body: wire.Encode(n.own.card)}
	latest, found, err := n.ledger.Latest(r)
	if err != nil || bytes.Equal(latest.Body, r.Body) {
		return err
	}
	if found {
		r.Revision = latest.Revision + 1
	}
	r = n.Sign(r)
	n.own.record.Store(&r)
	return n.ledger.Add(r)
}
