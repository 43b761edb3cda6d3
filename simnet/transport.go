package simnet

import (
	"context"
	"net"
	"net/netip"
	"sync"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/transport"
	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/shoalmr/shoal/dht"
	"github.com/shoalmr/shoal/simnet/fabric"
)

const port = 7420

func networkOn(host *fabric.Host) dht.Network {
	listen, _ := manet.FromNetAddr(net.TCPAddrFromAddrPort(netip.AddrPortFrom(host.Addr(), port))) // it is a TCP address
	return dht.Network{
		Listen: []multiaddr.Multiaddr{listen},
		Transport: libp2p.Transport(func(upgrader transport.Upgrader, resources network.ResourceManager) *wires {
			return &wires{host, upgrader, resources}
		}),
	}
}

// wires is libp2p's TCP transport, on the fabric.
type wires struct {
	host      *fabric.Host
	upgrader  transport.Upgrader
	resources network.ResourceManager
}

func (*wires) Protocols() []int { return []int{multiaddr.P_TCP} }
func (*wires) Proxy() bool      { return false }

func (*wires) CanDial(addr multiaddr.Multiaddr) bool {
	_, ok := addrPort(addr)
	return ok
}

func addrPort(addr multiaddr.Multiaddr) (netip.AddrPort, bool) {
	kind, hostPort, _ := manet.DialArgs(addr) // what it refuses does not parse
	parsed, err := netip.ParseAddrPort(hostPort)
	return parsed, err == nil && kind == "tcp4"
}

func (w *wires) Dial(ctx context.Context, addr multiaddr.Multiaddr, id peer.ID) (transport.CapableConn, error) {
	to, _ := addrPort(addr) // CanDial has seen it
	raw, err := w.host.Dial(ctx, to)
	if err != nil {
		return nil, err
	}
	conn, err := manet.WrapNetConn(raw)
	var scope network.ConnManagementScope
	if err == nil {
		scope, err = w.resources.OpenConnection(network.DirOutbound, true, addr)
	}
	if err != nil {
		_ = raw.Close() // nothing was sent on it
		return nil, err
	}
	return w.upgrader.Upgrade(ctx, w, conn, network.DirOutbound, id, scope)
}

func (w *wires) Listen(multiaddr.Multiaddr) (transport.Listener, error) {
	raw, err := w.host.Listen(port)
	if err != nil {
		return nil, err
	}
	listener, err := manet.WrapNetListener(&quietListener{raw, make(chan struct{}), sync.Once{}})
	if err != nil {
		return nil, err
	}
	return w.upgrader.UpgradeGatedMaListener(w, w.upgrader.GateMaListener(listener)), nil
}

// quietListener keeps its machine's end to itself until it is closed, as libp2p would
// complain of it on stderr.
type quietListener struct {
	net.Listener
	closed chan struct{}
	once   sync.Once
}

func (l *quietListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		<-l.closed
	}
	return conn, err
}

func (l *quietListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	_ = l.Listener.Close() // its machine may have
	return nil
}
