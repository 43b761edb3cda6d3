package fabric

import (
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"
)

const ephemeralPorts = 1 << 15 // the upper half

type listener struct {
	host    *Host
	addr    netip.AddrPort
	backlog []*conn
	closed  bool
	changed signal
}

// Listen listens on a port, or on an ephemeral one if port is 0.
func (h *Host) Listen(port uint16) (net.Listener, error) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	if port == 0 {
		port = h.ephemeralPort()
	}
	l := &listener{host: h, addr: netip.AddrPortFrom(h.Addr(), port)}
	switch {
	case h.dead:
		return nil, opError("listen", l.addr, net.ErrClosed)
	case h.listeners[port] != nil:
		return nil, opError("listen", l.addr, syscall.EADDRINUSE)
	}
	h.listeners[port] = l
	return l, nil
}

// ephemeralPort returns the next port that has no listener, if there is one.
func (h *Host) ephemeralPort() (port uint16) {
	for range ephemeralPorts {
		port = ephemeralPorts + h.portsUsed%ephemeralPorts
		h.portsUsed++
		if h.listeners[port] == nil {
			break
		}
	}
	return port
}

func (l *listener) Accept() (net.Conn, error) {
	mu := &l.host.network.mu
	mu.Lock()
	defer mu.Unlock()
	for !l.closed {
		if !l.host.frozen && len(l.backlog) > 0 {
			c := l.backlog[0]
			l.backlog = slices.Delete(l.backlog, 0, 1)
			return c, nil
		}
		l.changed.wait(mu, time.Time{}, nil)
	}
	return nil, opError("accept", l.addr, net.ErrClosed)
}

func (l *listener) Close() error {
	l.host.network.mu.Lock()
	defer l.host.network.mu.Unlock()
	if l.closed {
		return opError("close", l.addr, net.ErrClosed)
	}
	l.closed = true
	l.changed.wake()
	l.host.whenThawed(func() {
		delete(l.host.listeners, l.addr.Port())
		for _, c := range l.backlog {
			c.release(segment{kind: reset})
		}
		l.backlog = nil
	})
	return nil
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }

func opError(op string, addr netip.AddrPort, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Addr: net.TCPAddrFromAddrPort(addr), Err: err}
}
