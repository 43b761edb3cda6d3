package dht

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/libp2p/go-libp2p/p2p/discovery/mdns"
	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
)

// lan finds members by mDNS, for when all the addresses that they know of each other have changed.
type lan struct {
	node *Node

	mu      sync.Mutex
	service mdns.Service
	addrs   []multiaddr.Multiaddr
	closed  bool
}

// announce starts afresh if the addresses have changed, as the service knows only those that it has started with.
func (l *lan) announce(addrs []multiaddr.Multiaddr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || slices.EqualFunc(addrs, l.addrs, multiaddr.Multiaddr.Equal) {
		return
	}
	l.stop()
	n := l.node
	name := sha256.Sum256([]byte(n.config.Identity.Cluster))
	l.service, l.addrs = mdns.NewMdnsService(hostAt{n.host, addrs}, fmt.Sprintf("_shoal-%x._udp", name[:4]), l), addrs
	if err := l.service.Start(); err != nil {
		n.Log().Info("cannot use mDNS", "error", err)
	}
}

// hostAt gives the service today's addresses, where it would read the network's cached ones.
type hostAt struct {
	host.Host
	addrs []multiaddr.Multiaddr
}

type networkAt struct {
	network.Network
	addrs []multiaddr.Multiaddr
}

func (h hostAt) Network() network.Network { return networkAt{h.Host.Network(), h.addrs} }

func (n networkAt) InterfaceListenAddresses() ([]multiaddr.Multiaddr, error) { return n.addrs, nil }

func (l *lan) stop() {
	if l.service != nil {
		_ = l.service.Close() // it does not fail
	}
}

func (l *lan) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stop()
	l.service, l.closed = nil, true
}

// HandlePeerFound takes anyone's word, so it dials only members, and only on this machine's own networks.
func (l *lan) HandlePeerFound(found peer.AddrInfo) {
	own, roster := ownNetworks(), l.node.roster
	addrs := slices.DeleteFunc(found.Addrs, func(addr multiaddr.Multiaddr) bool {
		ip, err := manet.ToIP(addr)
		return err != nil || ip.IsLoopback() || !within(ip, own)
	})
	roster.with(found.ID, func(link *link) {
		roster.host.Peerstore().AddAddrs(found.ID, addrs[:min(len(addrs), maxAddrs)], peerstore.AddressTTL)
		link.due = time.Time{}
	})
}
