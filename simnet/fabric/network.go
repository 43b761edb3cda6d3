package fabric

import (
	"net/netip"
	"sync"
)

// Network joins hosts. Its links are instant and lossless until set otherwise.
type Network struct {
	seed uint64

	mu          sync.Mutex
	defaultLink Link
	machines    map[netip.Addr]*machine
	lastAddr    netip.Addr
	paths       map[route]*path
	changed     signal // wakes dials
}

// New returns an empty network whose losses are drawn from seed.
func New(seed uint64) *Network {
	return &Network{
		seed:     seed,
		machines: map[netip.Addr]*machine{},
		lastAddr: netip.AddrFrom4([4]byte{10, 0, 0, 0}),
		paths:    map[route]*path{},
	}
}

// NewHost adds a host with its own address in 10.0.0.0/8.
func (n *Network) NewHost() *Host {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lastAddr = n.lastAddr.Next()
	m := &machine{addr: n.lastAddr}
	n.machines[m.addr] = m
	return n.boot(m)
}

// SetDefaultLink sets the link wherever SetLink has not.
func (n *Network) SetDefaultLink(link Link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.defaultLink = link
	n.refreshPaths()
}

// SetLink sets the link in one direction. Bytes that have not yet arrived
// start again over the new link.
func (n *Network) SetLink(from, to *Host, link Link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.path(from.machine, to.machine)
	p.override = &link
	n.refresh(p)
}

// Cut holds all that has not yet arrived in one direction, closes included,
// until Heal.
func (n *Network) Cut(from, to *Host) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cut(from, to)
}

// Partition cuts both ways between two groups.
func (n *Network) Partition(a, b []*Host) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, x := range a {
		for _, y := range b {
			n.cut(x, y)
			n.cut(y, x)
		}
	}
}

// Heal undoes every Cut, Partition and SetLink.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.paths {
		p.cut, p.override = false, nil
	}
	n.refreshPaths()
}

func (n *Network) cut(from, to *Host) {
	p := n.path(from.machine, to.machine)
	p.cut = true
	n.refresh(p)
}

func (n *Network) path(from, to *machine) *path {
	r := route{from, to}
	p, known := n.paths[r]
	if !known {
		p = newPath(r, n.seed, n.defaultLink)
		n.paths[r] = p
	}
	return p
}

func (n *Network) refreshPaths() {
	for _, p := range n.paths {
		n.refresh(p)
	}
}

func (n *Network) refresh(p *path) {
	if p.refresh(n.defaultLink) {
		n.changed.wake()
	}
}
