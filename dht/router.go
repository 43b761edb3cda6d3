package dht

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"net"
	"strconv"
	"time"

	"github.com/huin/goupnp/dcps/internetgateway2"
	"github.com/multiformats/go-multiaddr"
)

const (
	// A router that restarts forgets its ports, so it is asked long before the lease is over.
	forwardEvery, forwardAgain, forwardLease = time.Minute, 10 * time.Second, 10 * time.Minute
	firstOuterPort, outerPorts, portsTried   = 20000, 10000, 3
)

// gateway is a router's service for forwarding ports, of which UPnP has three kinds.
type gateway interface {
	LocalAddr() net.IP
	GetExternalIPAddressCtx(context.Context) (string, error)
	AddPortMappingCtx(ctx context.Context, from string, outer uint16, protocol string, inner uint16, to string, enabled bool, description string, seconds uint32) error
}

func discover[T gateway](ctx context.Context, search func(context.Context) ([]T, []error, error)) gateway {
	if found, _, _ := search(ctx); len(found) > 0 { // else the caller says that none has answered
		return found[0]
	}
	return nil
}

func findGateway(ctx context.Context) gateway {
	if g := discover(ctx, internetgateway2.NewWANIPConnection1ClientsCtx); g != nil {
		return g
	} else if g = discover(ctx, internetgateway2.NewWANIPConnection2ClientsCtx); g != nil {
		return g
	}
	return discover(ctx, internetgateway2.NewWANPPPConnection1ClientsCtx)
}

// keepForwarded asks the router to lead a port here, for as long as the peer runs.
func (n *Node) keepForwarded(ctx context.Context) {
	var router gateway
	for warned := false; ; {
		asking, cancel := context.WithTimeout(ctx, forwardEvery)
		if router == nil {
			router = findGateway(asking)
		}
		addrs, err := n.forward(asking, router)
		cancel()
		pause := forwardEvery
		if err == nil {
			n.forwarded.Store(&addrs)
			err = n.announceAddresses()
		}
		if err != nil && ctx.Err() == nil {
			if router, pause = nil, forwardAgain; !warned {
				n.Log().Warn("cannot have a port forwarded by UPnP; turn that on in the router, or forward one by hand and use --announce", "error", err)
			}
		}
		warned = err != nil
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// forward returns the router's addresses that lead here. The port follows from the peer's ID, since
// those that can only dial out could not be told of a new one. libp2p would take another at each start.
func (n *Node) forward(ctx context.Context, router gateway) ([]multiaddr.Multiaddr, error) {
	if router == nil {
		return nil, errors.New("no router has answered")
	}
	ip, err := router.GetExternalIPAddressCtx(ctx)
	if err != nil {
		return nil, err
	}
	listen := n.config.Network.Listen[0] // a peer has one port for TCP and QUIC
	tcp, _ := listen.ValueForProtocol(multiaddr.P_TCP)
	udp, _ := listen.ValueForProtocol(multiaddr.P_UDP)
	inner, err := strconv.ParseUint(cmp.Or(tcp, udp), 10, 16)
	if err != nil {
		return nil, err
	}
	for try := range uint32(portsTried) {
		outer := uint16(firstOuterPort + (crc32.ChecksumIEEE([]byte(n.ID()))+try)%outerPorts)
		ask := func(protocol string) error {
			return router.AddPortMappingCtx(ctx, "", outer, protocol, uint16(inner), router.LocalAddr().String(), true, "Shoal", uint32(forwardLease.Seconds()))
		}
		if err = errors.Join(ask("TCP"), ask("UDP")); err == nil {
			return ParseAnnounce(net.JoinHostPort(ip, strconv.Itoa(int(outer))))
		}
	}
	return nil, err
}
