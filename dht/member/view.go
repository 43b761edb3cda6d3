package member

import (
	"bytes"
	"cmp"
	"slices"

	kbucket "github.com/libp2p/go-libp2p-kbucket"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/multiformats/go-multiaddr"
)

// Profile is what a peer says about itself.
type Profile struct {
	Name  string
	Slots int // tasks that it runs at once
	Addrs []multiaddr.Multiaddr
}

// Peer is one admitted peer, as another sees it.
type Peer struct {
	Profile
	ID   peer.ID
	Role Role
	Up   bool

	position kbucket.ID
}

// View is an immutable picture of the cluster.
type View struct {
	peers []Peer // by ID
}

// NewView returns the view that holds the given peers.
func NewView(peers []Peer) View {
	peers = slices.Clone(peers)
	for i := range peers {
		peers[i].position = kbucket.ConvertPeerID(peers[i].ID)
	}
	slices.SortFunc(peers, func(a, b Peer) int { return cmp.Compare(a.ID, b.ID) })
	return View{peers}
}

// With returns a view in which p is added, or replaces the peer with its ID.
func (v View) With(p Peer) View {
	p.position = kbucket.ConvertPeerID(p.ID)
	peers := slices.Clone(v.peers)
	i, found := v.search(p.ID)
	if !found {
		return View{slices.Insert(peers, i, p)}
	}
	peers[i] = p
	return View{peers}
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

// Trusted returns the view of just the live peers that may see data and names.
func (v View) Trusted() View {
	return View{slices.DeleteFunc(slices.Clone(v.peers), func(p Peer) bool { return !p.Up || p.Role < Member })}
}

// Nearest returns up to n peers, nearest to key first, by Kademlia's distance.
func (v View) Nearest(key string, n int) []peer.ID {
	type ranked struct {
		id       peer.ID
		distance kbucket.ID
	}
	target := kbucket.ConvertKey(key)
	ranks := make([]ranked, len(v.peers))
	for i, p := range v.peers {
		ranks[i] = ranked{p.ID, kbucket.Xor(p.position, target)}
	}
	slices.SortFunc(ranks, func(a, b ranked) int { return bytes.Compare(a.distance, b.distance) })
	ids := make([]peer.ID, min(n, len(ranks)))
	for i := range ids {
		ids[i] = ranks[i].id
	}
	return ids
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
