// Package dht knows who is in the cluster and who is nearest to a key.
//
// A Node is a libp2p host that answers admitted peers only. Every node knows
// all members from the ledger and ranks them locally, by Kademlia's distance;
// Kademlia itself finds peers whose addresses have changed. Higher layers
// register their protocols and kinds of record between Open and Start.
package dht

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	kad "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"
	"github.com/multiformats/go-multiaddr"

	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

// lookupTime bounds a Kademlia look-up, which silent peers can stretch to 30 s.
const lookupTime = 2 * time.Second

// Config describes one peer.
type Config struct {
	Identity member.Identity
	Contacts []member.Contact // for a newcomer, or a peer whose cluster has moved
	Network  Network
	Profile  member.Profile // but for its addresses and standing
	DB       *db.DB
	Now      func() time.Time // the wall clock, which may be wrong
	Log      *slog.Logger
	// Fail is told when the peer must stop, and why.
	Fail func(error)
}

// Node is one peer's presence in the cluster.
type Node struct {
	config   Config
	host     host.Host
	kad      *kad.IpfsDHT
	roster   *roster
	endpoint *rpc.Endpoint
	ledger   *ledger.Ledger
	exchange *ledger.Exchange
	sponsor  sponsor

	// These are nil unless the peer is on real networks.
	relay   *relay.Relay
	puncher *puncher
	lan     *lan

	forwarded atomic.Pointer[[]multiaddr.Multiaddr] // by the router

	own     *own
	running atomic.Int64

	ctx        context.Context
	stop       context.CancelFunc
	mu         sync.Mutex // orders spawn against Close
	background sync.WaitGroup
}

// Open loads the ledger and builds the host. Nothing is heard or sent before Start.
func Open(config Config) (_ *Node, err error) {
	n := &Node{config: config, roster: newRoster(config.Log), ledger: ledger.New(config.DB), own: newOwn(config)}
	n.ctx, n.stop = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			_ = n.Close()
		}
	}()
	if n.host, err = newHost(config.Identity.Key, config.Network, n.roster, n.roster.Heard); err != nil {
		return nil, err
	}
	n.roster.host = n.host
	n.endpoint = rpc.NewEndpoint(n.host, n.roster, config.Log)
	if err = n.loadPeers(); err != nil {
		return nil, err
	}
	n.kad, err = kad.New(n.host, kad.Mode(kad.ModeServer), kad.DisableProviders(), kad.DisableValues(),
		kad.ProtocolPrefix(protocol.ID(rpc.Prefix+"/"+config.Identity.Cluster.String())))
	if err != nil {
		return nil, err
	}
	n.exchange = ledger.NewExchange(n.ledger, n.endpoint, n.View)
	helloProtocol.Serve(n.endpoint, n.handleHello)
	joinProtocol.Serve(n.endpoint, n.handleJoin)
	pingMethod.Handle(n.endpoint, n.handlePing)
	mirrorMethod.Handle(n.endpoint, n.handleMirror)
	outlookMethod.Handle(n.endpoint, n.handleOutlook)
	if config.Network.open() {
		if err = errors.Join(n.startRelaying(), n.startPunching()); err != nil {
			return nil, err
		}
		n.lan = &lan{node: n}
	}
	n.host.Network().Notify(&network.NotifyBundle{ConnectedF: n.connected, DisconnectedF: n.disconnected})
	return n, nil
}

// Start listens, announces this peer and makes a first attempt to reach the others.
func (n *Node) Start(ctx context.Context) error {
	// Peers that dial the moment the port opens must find a record to be shown.
	if err := n.announceAt(n.View().Peer(n.ID()).Addrs); err != nil {
		return err
	}
	for _, addr := range n.config.Network.Listen {
		if err := n.host.Network().Listen(addr); err != nil {
			return fmt.Errorf("listen on %s: %w", addr, err)
		}
	}
	if err := n.announceAddresses(); err != nil {
		return err
	}
	n.addContacts()
	n.meetContacts(ctx)
	if n.config.Network.open() {
		n.spawn((&places{n, map[peer.ID]place{}, map[peer.ID]refusal{}}).keep)
		if n.config.Network.UPnP {
			n.spawn(n.keepForwarded)
		}
	}
	n.Survey(ctx, n.neighbours())
	n.spawn(n.watch)
	return nil
}

// Close leaves the network.
func (n *Node) Close() (err error) {
	n.mu.Lock()
	n.stop()
	n.mu.Unlock()
	if n.lan != nil { // which is made last
		n.lan.close()
		err = errors.Join(n.relay.Close(), n.puncher.service.Close())
	}
	if n.kad != nil {
		err = errors.Join(err, n.kad.Close())
	}
	if n.host != nil {
		err = errors.Join(err, n.host.Close())
		n.endpoint.Close()
	}
	n.background.Wait()
	return err
}

// Disconnect ends all traffic at once, for good. Close must still be called.
func (n *Node) Disconnect() { _ = n.host.Network().Close() }

// ID returns this peer's ID.
func (n *Node) ID() peer.ID { return n.config.Identity.Key.ID }

// View returns the cluster as this peer sees it now.
func (n *Node) View() member.View { return n.roster.View() }

// Changed returns a channel that is closed when the view next changes.
func (n *Node) Changed() <-chan struct{} { return n.roster.changes() }

// Endpoint returns the means to call other peers and to answer them.
func (n *Node) Endpoint() *rpc.Endpoint { return n.endpoint }

// Ledger returns this peer's copy of the cluster's records.
func (n *Node) Ledger() *ledger.Ledger { return n.ledger }

// Now returns the time of day. It is for showing, and for invites; it orders nothing.
func (n *Node) Now() time.Time { return n.config.Now() }

// Log returns the peer's log.
func (n *Node) Log() *slog.Logger { return n.config.Log }

// AddLoad changes the count of running tasks that this peer reports.
func (n *Node) AddLoad(tasks int) { n.running.Add(int64(tasks)) }

// Lookup asks Kademlia for the other peers nearest a key. It is slow beside
// View.Nearest, but reaches peers that this one has lost track of.
func (n *Node) Lookup(ctx context.Context, key string) []peer.ID {
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	found, _ := n.kad.GetClosestPeers(ctx, key) // at the deadline it returns the best so far
	return found
}

// spawn runs fn in the background; Close cancels it and waits for it.
func (n *Node) spawn(fn func(context.Context)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() == nil {
		n.background.Go(func() { fn(n.ctx) })
	}
}
