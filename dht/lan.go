package dht

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
	"github.com/pion/mdns/v2"
	"golang.org/x/net/ipv4"
)

const lanTime = 500 * time.Millisecond

// lan finds members by mDNS, for when all the addresses that they know of each other have changed. A
// peer answers to one name, which only its cluster can work out. Service discovery would tell anybody of it.
type lan struct {
	node *Node
	conn atomic.Pointer[mdns.Conn]

	mu     sync.Mutex
	addrs  []multiaddr.Multiaddr
	closed bool
}

func (l *lan) nameOf(id peer.ID) string {
	hash := sha256.Sum256([]byte(l.node.config.Identity.Cluster + id))
	return fmt.Sprintf("shoal-%x.local", hash[:16])
}

// announce starts afresh if the addresses have changed, as the server knows only those that it has started with.
func (l *lan) announce(addrs []multiaddr.Multiaddr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || slices.EqualFunc(addrs, l.addrs, multiaddr.Multiaddr.Equal) {
		return
	}
	l.stop()
	l.addrs = slices.Clone(addrs)
	if err := l.start(); err != nil {
		l.node.Log().Info("cannot use mDNS", "error", err)
	}
}

func (l *lan) start() error {
	socket, err := net.ListenPacket("udp4", mdns.DefaultAddressIPv4)
	if err != nil {
		return err
	}
	conn, err := mdns.Server(ipv4.NewPacketConn(socket), nil, &mdns.Config{LocalNames: []string{l.nameOf(l.node.ID())}})
	if l.conn.Store(conn); err != nil {
		_ = socket.Close() // it has not been used
	}
	return err
}

func (l *lan) stop() {
	if conn := l.conn.Swap(nil); conn != nil {
		_ = conn.Close() // nothing is lost with it
	}
}

func (l *lan) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stop()
	l.closed = true
}

// find reports whether a peer has answered from one of this machine's networks, where its ports are then tried.
func (l *lan) find(ctx context.Context, id peer.ID) bool {
	conn := l.conn.Load()
	if conn == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, lanTime)
	defer cancel()
	_, found, err := conn.QueryAddr(ctx, l.nameOf(id))
	if err != nil || found.IsLoopback() || !within(found.AsSlice(), ownNetworks()) {
		return false
	}
	ip, err := manet.FromIP(found.AsSlice())
	for _, old := range l.node.View().Peer(id).Addrs {
		if err == nil && has(old, multiaddr.P_IP4) {
			l.node.host.Peerstore().AddAddr(id, ip.Encapsulate(old[1:]), peerstore.TempAddrTTL)
		}
	}
	return err == nil
}
