package fabric

import (
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"
)

// conn is one end of a connection.
type conn struct {
	host    *Host
	addr    netip.AddrPort
	in, out *pipe
	changed signal

	readDeadline, writeDeadline time.Time

	closed   bool // to its owner
	released bool // to the network, which is later on a frozen host
}

func connect(client, server *Host, port uint16) (dialed, accepted *conn) {
	dialed, accepted = newConn(client, client.ephemeralPort(), server), newConn(server, port, client)
	dialed.out, accepted.out = accepted.in, dialed.in
	return dialed, accepted
}

func newConn(h *Host, port uint16, remote *Host) *conn {
	c := &conn{host: h, addr: netip.AddrPortFrom(h.Addr(), port)}
	c.in = &pipe{path: h.network.path(remote.machine, h.machine), receiver: c}
	c.in.path.pipes = append(c.in.path.pipes, c.in)
	h.conns[c] = struct{}{}
	return c
}

func (c *conn) Read(b []byte) (int, error) {
	mu := &c.host.network.mu
	mu.Lock()
	defer mu.Unlock()
	for {
		now := time.Now()
		if err := c.check("read", c.readDeadline, now); err != nil || len(b) == 0 {
			return 0, err
		}
		wakeAt := c.readDeadline
		if !c.host.frozen && len(c.in.queue) > 0 {
			switch head := c.in.queue[0]; {
			case !head.arrived(now):
				wakeAt = sooner(wakeAt, head.due)
			case head.kind == finish:
				return 0, io.EOF
			case head.kind == reset:
				return 0, c.fail("read", syscall.ECONNRESET)
			default:
				return c.in.read(b, now), nil
			}
		}
		c.changed.wait(mu, wakeAt, nil)
	}
}

func (c *conn) Write(b []byte) (int, error) {
	segments := split(b)
	c.host.network.mu.Lock()
	defer c.host.network.mu.Unlock()
	now := time.Now()
	if err := c.check("write", c.writeDeadline, now); err != nil {
		return 0, err
	}
	if !c.host.frozen && c.in.resetArrived(now) {
		return 0, c.fail("write", syscall.ECONNRESET)
	}
	c.host.sent.Add(int64(len(b)))
	c.host.whenThawed(func() { c.out.send(segments...) })
	return len(b), nil
}

func (c *conn) Close() error {
	c.host.network.mu.Lock()
	defer c.host.network.mu.Unlock()
	if c.closed {
		return c.fail("close", net.ErrClosed)
	}
	c.closed = true
	c.changed.wake()
	c.host.whenThawed(func() { c.release(segment{kind: finish}) })
	return nil
}

// release ends this side, sending the other the farewell, if there is one.
func (c *conn) release(farewell ...segment) {
	c.closed, c.released = true, true
	c.changed.wake()
	delete(c.host.conns, c)
	if c.out.receiver.released {
		c.in.forget()
		c.out.forget()
		return
	}
	c.out.send(farewell...)
	c.in.discard(c.in.countArrived())
	c.in.bounce()
}

func (c *conn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.addr) }
func (c *conn) RemoteAddr() net.Addr { return c.out.receiver.LocalAddr() }

func (c *conn) SetDeadline(t time.Time) error {
	return c.setDeadlines(t, &c.readDeadline, &c.writeDeadline)
}
func (c *conn) SetReadDeadline(t time.Time) error  { return c.setDeadlines(t, &c.readDeadline) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.setDeadlines(t, &c.writeDeadline) }

func (c *conn) setDeadlines(t time.Time, deadlines ...*time.Time) error {
	c.host.network.mu.Lock()
	defer c.host.network.mu.Unlock()
	if c.closed {
		return c.fail("set", net.ErrClosed)
	}
	for _, deadline := range deadlines {
		*deadline = t
	}
	if c.readDeadline.Equal(t) { // writes never wait, so only a Read can care
		c.changed.wake()
	}
	return nil
}

func (c *conn) check(op string, deadline, now time.Time) error {
	switch {
	case c.closed:
		return c.fail(op, net.ErrClosed)
	case !deadline.IsZero() && !deadline.After(now):
		return c.fail(op, os.ErrDeadlineExceeded)
	}
	return nil
}

func (c *conn) fail(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}
