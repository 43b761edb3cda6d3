package fabric

import (
	"net/netip"
	"sync/atomic"
)

// machine is an address, which outlives the hosts that run at it.
type machine struct {
	addr netip.Addr
	off  bool
	host *Host // the latest, perhaps dead
}

// Host is one life of a machine, until Kill or PowerOff.
type Host struct {
	network *Network
	machine *machine
	sent    atomic.Int64

	dead      bool
	frozen    bool
	postponed []func() // until Thaw
	listeners map[uint16]*listener
	conns     map[*conn]struct{}
	portsUsed uint16
}

func (n *Network) boot(m *machine) *Host {
	m.host = &Host{network: n, machine: m, listeners: map[uint16]*listener{}, conns: map[*conn]struct{}{}}
	return m.host
}

// Addr returns the host's IPv4 address.
func (h *Host) Addr() netip.Addr { return h.machine.addr }

// Sent returns how many bytes have been written on this host's connections.
func (h *Host) Sent() int64 { return h.sent.Load() }

// Freeze is SIGSTOP as the network sees it: connections stay open and dials
// succeed into the backlog, but the host reads, accepts and sends nothing. Its
// writes, closes and dials take effect at Thaw. Its deadlines still expire.
func (h *Host) Freeze() {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	h.frozen = true
	h.network.changed.wake()
}

// Thaw undoes Freeze.
func (h *Host) Thaw() {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	for _, act := range h.postponed {
		act()
	}
	h.frozen, h.postponed = false, nil
	for _, l := range h.listeners {
		l.changed.wake()
	}
	for c := range h.conns {
		c.changed.wake()
	}
	h.network.changed.wake()
}

// Kill is kill -9: the host's own calls fail from now on, dials to it are
// refused, and the other ends get what was already sent and then a reset.
func (h *Host) Kill() {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	h.die(segment{kind: reset})
}

// PowerOff is a silent Kill: the other ends hear nothing, and dials hang. What
// a cut is holding is lost, since nobody is left to send it again.
func (h *Host) PowerOff() {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	if h == h.machine.host {
		h.powerOff()
	}
}

// PowerOn returns a new Host with this one's address, cuts and links; one that
// still runs there is powered off first. The other ends of old connections get
// a reset once they write, or if they wrote while the power was off.
func (h *Host) PowerOn() *Host {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	if latest := h.machine.host; !latest.dead {
		latest.powerOff()
	}
	h.setOff(false)
	return h.network.boot(h.machine)
}

func (h *Host) powerOff() {
	h.setOff(true)
	h.die()
	for _, other := range h.network.machines {
		if p, known := h.network.paths[route{h.machine, other}]; known {
			for _, pipe := range p.pipes {
				pipe.dropHeld()
			}
		}
	}
}

func (h *Host) setOff(off bool) {
	h.machine.off = off
	for _, other := range h.network.machines {
		if p, known := h.network.paths[route{other, h.machine}]; known {
			h.network.refresh(p)
		}
	}
}

func (h *Host) die(farewell ...segment) {
	h.dead, h.postponed = true, nil
	for c := range h.conns {
		c.release(farewell...)
	}
	for _, l := range h.listeners {
		l.closed, l.backlog = true, nil
		l.changed.wake()
	}
	clear(h.listeners)
	h.network.changed.wake()
}

func (h *Host) whenThawed(act func()) {
	if h.frozen {
		h.postponed = append(h.postponed, act)
	} else {
		act()
	}
}
