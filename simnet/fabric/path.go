package fabric

import (
	"encoding/binary"
	"math/rand/v2"
	"time"
)

const (
	minRetransmitTimeout = 200 * time.Millisecond
	// maxLosses bounds the doubling, so that a Loss of 1 means hours, not a spin.
	maxLosses = 16
)

// Link describes one direction between two hosts.
type Link struct {
	Latency time.Duration
	// Bandwidth is in bytes a second, shared by the pair's connections in the
	// order they write. Zero is unlimited.
	Bandwidth int64
	// Loss is the share of segments that need sending again. A lost segment is
	// late by 200ms + 2*Latency, doubling when it is lost again, and those
	// behind it on its connection wait for it.
	Loss float64
}

type route struct{ from, to *machine }

// path is one direction between two machines.
type path struct {
	route
	cut      bool
	override *Link

	// The conditions in force, which refresh derives from the above.
	link Link
	open bool

	pipes     []*pipe // oldest first, so that resending is repeatable
	busyUntil time.Time
	random    rand.PCG // its own, so that traffic elsewhere cannot change its losses
}

func newPath(r route, seed uint64, link Link) *path {
	p := &path{route: r, link: link, open: !r.to.off}
	p.random.Seed(seed, binary.BigEndian.Uint64(append(r.from.addr.AsSlice(), r.to.addr.AsSlice()...)))
	return p
}

// refresh reports whether the conditions changed, and if so resends under the
// new ones whatever has not yet arrived.
func (p *path) refresh(link Link) bool {
	if p.override != nil {
		link = *p.override
	}
	open := !p.cut && !p.to.off
	if link == p.link && open == p.open {
		return false
	}
	p.link, p.open, p.busyUntil = link, open, time.Time{}
	for _, pipe := range p.pipes {
		pipe.resend()
	}
	return true
}

// carry books the link for size bytes and returns when they arrive.
func (p *path) carry(size int, now time.Time) time.Time {
	if size == 0 {
		return now.Add(p.link.Latency) // a close waits only for its own connection
	}
	p.busyUntil = later(p.busyUntil, now)
	if p.link.Bandwidth > 0 {
		p.busyUntil = p.busyUntil.Add(time.Duration(size) * time.Second / time.Duration(p.link.Bandwidth))
	}
	return p.busyUntil.Add(p.link.Latency + p.lossDelay())
}

func (p *path) lossDelay() (delay time.Duration) {
	timeout, random := minRetransmitTimeout+2*p.link.Latency, rand.New(&p.random)
	for losses := 0; losses < maxLosses && random.Float64() < p.link.Loss; losses++ {
		delay += timeout << losses
	}
	return delay
}
