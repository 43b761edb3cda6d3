package dht

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/dht/wire"
)

const (
	contactsPerToken  = 5
	joinDialTime      = 8 * time.Second
	secondOpinionTime = time.Second
	// pendingTime is how long a sponsor remembers a newcomer that has not shown up.
	pendingTime = time.Minute
	// With more joins than burst under way, all would aim for the same gap.
	burst = 4
)

// joinProtocol admits a newcomer in two steps. It applies under a throwaway
// identity and is told the IDs to keep away from; then it applies with the
// identity that it has chosen, and is given its chain.
var joinProtocol = rpc.Protocol{Name: "join", Role: member.Outsider, Limit: 512 << 10}

// sponsor remembers the joins that this peer is handling.
type sponsor struct {
	mu       sync.Mutex
	choosing int
	pending  map[peer.ID]time.Time
}

// begin returns the IDs that a newcomer should keep away from.
func (s *sponsor) begin(view member.View) (taken []peer.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.choosing++; s.choosing > burst {
		return nil
	}
	maps.DeleteFunc(s.pending, func(_ peer.ID, since time.Time) bool { return time.Since(since) > pendingTime })
	for _, p := range view.Peers() {
		taken = append(taken, p.ID)
	}
	if taken = slices.AppendSeq(taken, maps.Keys(s.pending)); len(taken) > wire.FewElements {
		return nil
	}
	return taken
}

func (s *sponsor) end(admitted peer.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.choosing--
	if s.pending == nil {
		s.pending = map[peer.ID]time.Time{}
	}
	if admitted != "" {
		s.pending[admitted] = time.Now()
	}
}

func (n *Node) handleJoin(_ context.Context, s *rpc.Stream) error {
	s.SetDeadline(time.Now().Add(admissionTime))
	review := func() (member.Application, member.Chain, error) {
		application, err := rpc.Receive[member.Application](s)
		if err != nil {
			return application, nil, err
		}
		chain, err := n.config.Identity.Admit(application, n.Now())
		if err != nil {
			return application, nil, fault.Errorf(fault.Denied, "%v", err)
		}
		return application, chain, nil
	}
	if first, _, err := review(); err != nil {
		return err
	} else if first.Peer != s.Peer() {
		// Chains are no secret within the cluster, so proofs could be replayed.
		return fault.Errorf(fault.Denied, "the application is another peer's")
	}
	var admitted peer.ID
	taken := n.sponsor.begin(n.View())
	defer func() { n.sponsor.end(admitted) }()
	if err := rpc.Send(s, taken); err != nil {
		return err
	}
	application, chain, err := review()
	if err != nil {
		return err
	}
	admitted = application.Peer
	return rpc.Send(s, chain)
}

// Invite returns a token for the given role, naming this peer and some other live members as
// contacts, first those that others reach through. The zero time means that it never expires.
func (n *Node) Invite(role member.Role, expires time.Time) (member.Token, error) {
	view := n.View().Trusted()
	var contacts []member.Contact
	relaying := n.View().Relaying()
	relaying[n.ID()] = true
	ids := view.Nearest(string(n.ID()), len(view.Peers()))
	slices.SortStableFunc(ids, func(a, b peer.ID) int { return firstIf(relaying[a], relaying[b]) })
	for _, id := range ids[:min(len(ids), contactsPerToken)] {
		contacts = append(contacts, member.Contact{ID: id, Addrs: view.Peer(id).Addrs})
	}
	token, err := n.config.Identity.Invite(role, expires, contacts)
	if err != nil {
		return token, fault.Errorf(fault.Denied, "%v", err)
	}
	return token, nil
}

// Join gets a new identity admitted by whichever of the token's contacts
// answers first, and returns the contacts with that one in front.
func Join(ctx context.Context, token member.Token, at Network) (member.Identity, []member.Contact, error) {
	if loopbackOnly(at.Listen) && !slices.ContainsFunc(token.Contacts, func(c member.Contact) bool {
		return slices.ContainsFunc(c.Addrs, manet.IsIPLoopback)
	}) {
		return member.Identity{}, nil, errors.New("a peer that listens on loopback cannot reach this cluster; leave out --listen")
	}
	applicant := member.NewKey()
	h, err := newHost(applicant, at, nobody{}, func(peer.ID) {})
	if err != nil {
		return member.Identity{}, nil, err
	}
	defer func() { _ = h.Close() }()

	dialing, stop := context.WithCancel(ctx)
	defer stop()
	patience := time.AfterFunc(joinDialTime, stop)
	defer patience.Stop()
	err = errors.New("no peer that the token names answered; check that one is up and that its port is open to this machine, or get a new token")
	for conn := range dialAll(dialing, h, token.Contacts) {
		identity, failure := apply(ctx, conn, applicant.ID, token)
		if failure == nil {
			contacts := slices.Clone(token.Contacts)
			i := slices.IndexFunc(contacts, func(c member.Contact) bool { return c.ID == conn.RemotePeer() })
			contacts[0], contacts[i] = contacts[i], contacts[0]
			return identity, contacts, nil
		}
		// Another contact, with a better clock or link, may yet say yes.
		if fault.Is(failure, fault.Denied) {
			err = fmt.Errorf("the cluster refused this peer: %w; get a new token with 'shoal invite'", failure)
			patience.Reset(secondOpinionTime)
		} else if !fault.Is(err, fault.Denied) {
			err = fmt.Errorf("joining broke off: %w; try again", failure)
		}
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return member.Identity{}, nil, err
}

// dialAll yields connections to the contacts in the order in which they answer.
func dialAll(ctx context.Context, h host.Host, contacts []member.Contact) <-chan network.Conn {
	conns := make(chan network.Conn, len(contacts))
	var dials sync.WaitGroup
	for _, contact := range contacts {
		h.Peerstore().AddAddrs(contact.ID, contact.Addrs, peerstore.TempAddrTTL)
		dials.Go(func() {
			if conn, err := h.Network().DialPeer(ctx, contact.ID); err == nil {
				conns <- conn
			}
		})
	}
	go func() {
		dials.Wait()
		close(conns)
	}()
	return conns
}

func apply(ctx context.Context, conn network.Conn, applicant peer.ID, token member.Token) (member.Identity, error) {
	ctx, cancel := context.WithTimeout(ctx, admissionTime)
	defer cancel()
	s, err := joinProtocol.Dial(ctx, conn)
	if err != nil {
		return member.Identity{}, err
	}
	defer s.Close()
	taken, err := rpc.Ask[[]peer.ID](s, token.Apply(applicant))
	if err != nil {
		return member.Identity{}, err
	}
	identity := member.Identity{Key: member.BalancedKey(taken), Cluster: token.Invite.Cluster}
	if identity.Chain, err = rpc.Ask[member.Chain](s, token.Apply(identity.Key.ID)); err != nil {
		return member.Identity{}, err
	}
	_, err = identity.Chain.Role(identity.Cluster, identity.Key.ID)
	return identity, err
}
