package fabric

import (
	"context"
	"net"
	"net/netip"
	"syscall"
	"time"
)

// Dial takes one round trip, and is refused if nobody listens (at once, if no
// host has the address). It hangs while either direction is cut or the other
// host is powered off.
func (h *Host) Dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	remote, known := h.network.machines[to.Addr().Unmap()]
	if !known {
		return nil, opError("dial", to, syscall.ECONNREFUSED)
	}
	if err := h.roundTrip(ctx, remote); err != nil {
		return nil, opError("dial", to, err)
	}
	l, listening := remote.host.listeners[to.Port()]
	if !listening {
		return nil, opError("dial", to, syscall.ECONNREFUSED)
	}
	dialed, accepted := connect(h, remote.host, to.Port())
	l.backlog = append(l.backlog, accepted)
	l.changed.wake()
	return dialed, nil
}

// roundTrip waits until the way to remote has been clear for a round trip.
func (h *Host) roundTrip(ctx context.Context, remote *machine) error {
	n := h.network
	there, back := n.path(h.machine, remote), n.path(remote, h.machine)
	var clearSince time.Time
	for !h.dead {
		if err := ctx.Err(); err != nil {
			return err
		}
		var due time.Time
		if now := time.Now(); there.open && back.open && !h.frozen {
			clearSince = sooner(clearSince, now)
			due = clearSince.Add(there.link.Latency + back.link.Latency)
			if !due.After(now) {
				return nil
			}
		} else {
			clearSince = time.Time{}
		}
		n.changed.wait(&n.mu, due, ctx.Done())
	}
	return net.ErrClosed
}
