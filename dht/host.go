package dht

import (
	"context"
	"slices"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/control"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	rcmgr "github.com/libp2p/go-libp2p/p2p/host/resource-manager"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	"github.com/libp2p/go-libp2p/p2p/net/connmgr"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	tls "github.com/libp2p/go-libp2p/p2p/security/tls"
	quic "github.com/libp2p/go-libp2p/p2p/transport/quic"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	"github.com/libp2p/go-libp2p/x/rate"
	"github.com/multiformats/go-multiaddr"
	madns "github.com/multiformats/go-multiaddr-dns"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/shoalmr/shoal/dht/member"
)

// libp2p's own limits follow the machine's memory, and allow only 8
// connections from one address, which a site behind a router soon passes.
const (
	maxConns           = 2048
	maxConnsPerAddress = 256
	maxConnsPerPeer    = 8
	maxHandshakes      = 256
	maxStreams         = 16384
	maxStreamsPerPeer  = 1024
	newConnsPerSecond  = 200
	// Past trimAbove connections, idle ones are closed down to trimTo.
	trimAbove, trimTo = 512, 384

	// A wide first window spares short transfers the wait for it to grow.
	firstStreamWindow = 1 << 20
	maxStreamWindow   = 8 << 20
	// A whole frame of a block fits in one message, and so in one system call.
	maxMessage = 264 << 10
)

// Network is a peer's way to the others.
type Network struct {
	Listen []multiaddr.Multiaddr
	// Announce has further addresses that lead here, and with UPnP the router is asked for one.
	Announce []multiaddr.Multiaddr
	UPnP     bool
	// Transport, if set, stands in for TCP and QUIC.
	Transport libp2p.Option
}

// open reports whether the peer is on real networks, which may have routers in the way and neighbours on them.
func (n Network) open() bool { return n.Transport == nil && !loopbackOnly(n.Listen) }

func (n Network) transports() libp2p.Option {
	if n.Transport != nil {
		return n.Transport
	}
	// With port reuse, a second peer could bind a port that is in use.
	return libp2p.ChainOptions(libp2p.Transport(tcp.NewTCPTransport, tcp.DisableReuseport()), libp2p.Transport(quic.NewTransport))
}

// newHost builds a host that is not yet listening. Streams other than those of
// admission wait until their peer is admitted. heard is told when bytes arrive.
func newHost(key member.Key, at Network, a admissions, heard func(peer.ID)) (host.Host, error) {
	resources, err := newResourceManager()
	if err != nil {
		return nil, err
	}
	trimmer, err := connmgr.NewConnManager(trimTo, trimAbove)
	if err != nil {
		return nil, err
	}
	muxer := *yamux.DefaultTransport
	muxer.InitialStreamWindowSize, muxer.MaxStreamWindowSize = firstStreamWindow, maxStreamWindow
	muxer.MaxMessageSize = maxMessage
	var resolver network.MultiaddrDNSResolver = swarm.ResolverFromMaDNS{Resolver: madns.DefaultResolver}
	if loopbackOnly(at.Listen) {
		resolver = noResolver{}
	}
	return libp2p.New(
		libp2p.MultiaddrResolver(resolver),
		libp2p.Identity(key.Private),
		libp2p.NoListenAddrs,
		libp2p.EnableRelay(),
		at.transports(),
		libp2p.Security(tls.ID, newCorkedTLS(heard)),
		libp2p.Muxer(yamux.ID, &muxer),
		libp2p.ResourceManager(newGate(resources, a)),
		libp2p.ConnectionManager(trimmer),
		libp2p.ConnectionGater(dialFence{loopbackOnly(at.Listen), a}),
		libp2p.SwarmOpts(swarm.WithDialRanker(rankDials(a))),
		// Dials to dead peers would be taken for a network that drops UDP or IPv6.
		libp2p.UDPBlackHoleSuccessCounter(nil),
		libp2p.IPv6BlackHoleSuccessCounter(nil),
		libp2p.DisableMetrics(),
		libp2p.Ping(false),
		libp2p.UserAgent("shoal"),
	)
}

func newResourceManager() (network.ResourceManager, error) {
	limit := func(conns, streams rcmgr.LimitVal) rcmgr.ResourceLimits {
		return rcmgr.ResourceLimits{Conns: conns, Streams: streams}
	}
	// Memory is left unlimited here: libp2p counts windows that are mostly
	// empty, and the layers above bound what is really in flight.
	limits := rcmgr.PartialLimitConfig{
		System:      limit(maxConns, maxStreams),
		Transient:   limit(maxHandshakes, maxStreams/4),
		PeerDefault: limit(maxConnsPerPeer, maxStreamsPerPeer),
	}.Build(rcmgr.InfiniteLimits)
	return rcmgr.NewResourceManager(rcmgr.NewFixedLimiter(limits),
		rcmgr.WithMetricsDisabled(),
		rcmgr.WithLimitPerSubnet(
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: 32, ConnCount: maxConnsPerAddress}},
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: 56, ConnCount: maxConnsPerAddress}}),
		rcmgr.WithConnRateLimiters(&rate.Limiter{GlobalLimit: rate.Limit{RPS: newConnsPerSecond, Burst: maxConns}}))
}

func loopbackOnly(addrs []multiaddr.Multiaddr) bool {
	return !slices.ContainsFunc(addrs, func(addr multiaddr.Multiaddr) bool { return !manet.IsIPLoopback(addr) })
}

// noResolver keeps a peer that listens on loopback from asking a name server.
type noResolver struct{}

func (noResolver) ResolveDNSAddr(context.Context, peer.ID, multiaddr.Multiaddr, int, int) ([]multiaddr.Multiaddr, error) {
	return nil, nil
}

func (noResolver) ResolveDNSComponent(context.Context, multiaddr.Multiaddr, int) ([]multiaddr.Multiaddr, error) {
	return nil, nil
}

// dialFence keeps a peer that listens on loopback from sending anywhere else. It also
// passes over relays that are down, since those of one peer are tried in turn.
type dialFence struct {
	loopbackOnly bool
	admissions   admissions
}

func (f dialFence) InterceptAddrDial(_ peer.ID, addr multiaddr.Multiaddr) bool {
	if isRelayed(addr) {
		return !f.loopbackOnly && f.admissions.up(relayOf(addr))
	}
	return !f.loopbackOnly || manet.IsIPLoopback(addr)
}

func (dialFence) InterceptPeerDial(peer.ID) bool              { return true }
func (dialFence) InterceptAccept(network.ConnMultiaddrs) bool { return true }
func (dialFence) InterceptSecured(network.Direction, peer.ID, network.ConnMultiaddrs) bool {
	return true
}
func (dialFence) InterceptUpgraded(network.Conn) (bool, control.DisconnectReason) { return true, 0 }
