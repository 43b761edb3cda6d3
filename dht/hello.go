package dht

import (
	"context"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

// helloProtocol opens every connection: the dialler shows its record, and only
// if that proves membership is it shown the listener's.
var helloProtocol = rpc.Protocol{Name: "hello", Role: member.Outsider, Limit: maxPeerRecord + 1<<10}

func (n *Node) greet(ctx context.Context, conn network.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, admissionTime)
	defer cancel()
	s, err := helloProtocol.Dial(ctx, conn)
	if err != nil {
		return err
	}
	defer s.Close()
	theirs, err := rpc.Ask[ledger.Record](s, n.own.record.Load())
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
	return rpc.Send(s, n.own.record.Load())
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
