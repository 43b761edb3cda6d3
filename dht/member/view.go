package member

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/multiformats/go-multiaddr"
)

// Standing says whether a peer means to stay.
type Standing uint8

// The standings.
const (
	Staying Standing = iota
	Leaving          // it is handing its blocks on, and takes no more
	Retired          // it has left; what it signed stays good
)

// Profile is what a peer says about itself.
type Profile struct {
	Name     string
	Zone     string   // its site or rack
	Slots    int      // tasks that it runs at once
	Platform string   // whose native job code it can confine, if any
	Diskless bool     // it keeps no blocks
	Tags     []string // that jobs can require
	Exec     Role     // the least whose commands it runs; with Outsider it runs none
	Standing Standing
	Addrs    []multiaddr.Multiaddr
	Relays   []peer.ID // through which it can be dialled too
}

// Peer is one admitted peer, as another sees it.
type Peer struct {
	Profile
	ID   peer.ID
	Role Role
	Up   bool
	// Since is when it went down or, if it is up, when it came up or last changed.
	Since time.Time

	position Position
}

// Trusted reports whether the peer is live and may see data and names.
func (p *Peer) Trusted() bool { return p.Up && p.Role >= Member && p.Standing != Retired }

// View is an immutable picture of the cluster.
type View struct {
	peers []Peer         // by ID
	ring  func() []*Peer // by position
}

// NewView returns the view that holds the given peers.
func NewView(peers []Peer) View {
	peers = slices.Clone(peers)
	for i := range peers {
		peers[i].position = PositionOf(string(peers[i].ID))
	}
	slices.SortFunc(peers, func(a, b Peer) int { return cmp.Compare(a.ID, b.ID) })
	return viewOf(peers)
}

func viewOf(peers []Peer) View {
	return View{peers, sync.OnceValue(func() []*Peer { return byPosition(peers) })}
}

// With returns a view in which p is added, or replaces the peer with its ID.
func (v View) With(p Peer) View {
	p.position = PositionOf(string(p.ID))
	peers := slices.Clone(v.peers)
	i, found := v.search(p.ID)
	if !found {
		return viewOf(slices.Insert(peers, i, p))
	}
	peers[i] = p
	return viewOf(peers)
}

// Peers returns every peer in order of ID. The caller must not change them.
func (v View) Peers() []Peer { return v.peers }

// Peer returns the peer with the given ID. For a stranger it returns the zero
// Peer, whose role is Outsider.
func (v View) Peer(id peer.ID) Peer {
	if i, found := v.search(id); found {
		return v.peers[i]
	}
	return Peer{}
}

// Trusted returns the view of just the trusted peers.
func (v View) Trusted() View {
	return viewOf(slices.DeleteFunc(slices.Clone(v.peers), func(p Peer) bool { return !p.Trusted() }))
}

func (v View) search(id peer.ID) (int, bool) {
	return slices.BinarySearchFunc(v.peers, id, func(p Peer, id peer.ID) int { return cmp.Compare(p.ID, id) })
}

// Label names a peer in a message: its name, and enough of its ID to tell it
// from others with that name.
func (v View) Label(id peer.ID) string { return Label(v.Peer(id).Name, id.String()) }

// Label is View.Label for a name and the text of an ID.
func Label(name, id string) string {
	const tail = 6
	if name == "" || len(id) < tail {
		return id
	}
	return name + "/" + id[len(id)-tail:]
}

// IDs returns every peer's ID, in order.
func (v View) IDs() []peer.ID {
	ids := make([]peer.ID, len(v.peers))
	for i, p := range v.peers {
		ids[i] = p.ID
	}
	return ids
}

// Relaying returns the peers that others name as their relays, and so have dialled from afar.
func (v View) Relaying() map[peer.ID]bool {
	relaying := map[peer.ID]bool{}
	for _, p := range v.Peers() {
		for _, relay := range p.Relays {
			relaying[relay] = true
		}
	}
	return relaying
}
