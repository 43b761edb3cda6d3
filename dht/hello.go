package dht

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
	"go.etcd.io/bbolt"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/dht/wire"
)

const (
	peerSubject   = "peer"
	maxPeerRecord = 192 << 10
	maxAddrs      = 32
)

// helloProtocol opens every connection: the dialler shows its record, and only
// if that proves membership is it shown the listener's.
var helloProtocol = rpc.Protocol{Name: "hello", Role: member.Outsider, Limit: maxPeerRecord + 1<<10}

// card is the body of a peer's record. It proves its author's membership by itself.
type card struct {
	Profile member.Profile
	Chain   member.Chain
}

func (n *Node) readCard(r ledger.Record) (member.Peer, error) {
	if r.Subject != peerSubject || len(r.Body) > maxPeerRecord {
		return member.Peer{}, fault.Errorf(fault.Invalid, "malformed peer record")
	}
	c, err := wire.DecodeWithin[card](wire.Few, r.Body)
	if err != nil || len(c.Profile.Addrs) > maxAddrs || c.Profile.Slots < 0 {
		return member.Peer{}, fault.Errorf(fault.Invalid, "malformed peer record")
	}
	role, err := c.Chain.Role(n.config.Identity.Cluster, r.Author)
	if err != nil {
		return member.Peer{}, fault.Errorf(fault.Denied, "%v", err)
	}
	return member.Peer{Profile: c.Profile, ID: r.Author, Role: role}, nil
}

// loadPeers fills the roster from the ledger, and keeps it filled.
func (n *Node) loadPeers() error {
	admit := func(_ *bbolt.Tx, r ledger.Record) error {
		p, err := n.readCard(r)
		if err == nil {
			n.roster.admit(p)
		}
		return err
	}
	check := func(r ledger.Record) error {
		_, err := n.readCard(r)
		return err
	}
	if err := n.ledger.Register(ledger.Peers, ledger.Rules{Check: check, Index: admit}); err != nil {
		return err
	}
	records, err := n.ledger.About(ledger.Peers, peerSubject)
	for _, r := range records {
		err = errors.Join(err, admit(nil, r))
	}
	return err
}

func (n *Node) announceAddresses() error {
	addrs, err := n.host.Network().InterfaceListenAddresses()
	if err != nil {
		return err
	}
	addrs = slices.DeleteFunc(addrs, manet.IsIP6LinkLocal)
	slices.SortFunc(addrs, multiaddr.Multiaddr.Compare)
	return n.announce(addrs[:min(len(addrs), maxAddrs)])
}

// announce puts this peer's record in the ledger, unless it is there unchanged.
func (n *Node) announce(addrs []multiaddr.Multiaddr) error {
	profile := member.Profile{Name: n.config.Name, Slots: n.config.Slots, Addrs: addrs}
	own := ledger.Record{Kind: ledger.Peers, Subject: peerSubject, Body: wire.Encode(card{profile, n.config.Identity.Chain})}
	records, err := n.ledger.About(ledger.Peers, peerSubject)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(records, func(r ledger.Record) bool { return r.Author == n.ID() }); i >= 0 {
		own.Revision = records[i].Revision
		if !bytes.Equal(records[i].Body, own.Body) {
			own.Revision++
		}
	}
	own = n.Sign(own)
	n.record.Store(&own)
	return n.ledger.Add(own)
}

func (n *Node) greet(ctx context.Context, conn network.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, admissionTime)
	defer cancel()
	s, err := helloProtocol.Dial(ctx, conn)
	if err != nil {
		return err
	}
	defer s.Close()
	theirs, err := rpc.Ask[ledger.Record](s, n.record.Load())
	if err != nil {
		return err
	}
	return n.acceptCard(s.Peer(), theirs)
}

func (n *Node) handleHello(_ context.Context, s *rpc.Stream) error {
	s.SetDeadline(time.Now().Add(admissionTime))
	theirs, err := rpc.Receive[ledger.Record](s)
	if err != nil {
		return err
	}
	if err := n.acceptCard(s.Peer(), theirs); err != nil {
		return err
	}
	return rpc.Send(s, n.record.Load())
}

func (n *Node) acceptCard(from peer.ID, r ledger.Record) error {
	if r.Kind != ledger.Peers || r.Author != from {
		return fault.Errorf(fault.Denied, "a peer must show its own record")
	}
	return n.ledger.Add(r)
}

// addContacts lets redials use the contacts' addresses, which may be newer than the ledger's.
func (n *Node) addContacts() {
	for _, contact := range n.config.Contacts {
		if contact.ID != n.ID() {
			n.host.Peerstore().AddAddrs(contact.ID, contact.Addrs, peerstore.PermanentAddrTTL)
		}
	}
}

// meetContacts copies the ledger from the first contact that answers, of those
// that the ledger does not name. It does nothing once the cluster is in reach.
func (n *Node) meetContacts(ctx context.Context) {
	for _, contact := range n.config.Contacts {
		if n.roster.knows(contact.ID) || slices.ContainsFunc(n.host.Network().Peers(), n.roster.knows) {
			continue
		}
		if _, err := n.roster.dial(ctx, contact.ID); err == nil && n.roster.admitted(ctx, contact.ID) {
			n.pull(ctx, contact.ID)
		}
	}
}
