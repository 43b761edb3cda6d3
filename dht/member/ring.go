package member

import (
	"bytes"
	"iter"
	"slices"
	"sort"

	kbucket "github.com/libp2p/go-libp2p-kbucket"
	"github.com/libp2p/go-libp2p/core/peer"
)

// Position is a point in Kademlia's key space.
type Position [32]byte

// PositionOf returns where a key, or a peer's ID, lies.
func PositionOf(key string) Position { return Position(kbucket.ConvertKey(key)) }

// Compare orders positions by their bytes, which keeps near ones together.
func (p Position) Compare(other Position) int { return bytes.Compare(p[:], other[:]) }

func (p *Position) bit(i int) bool { return p[i/8]>>(7-i%8)&1 == 1 }

func byPosition(peers []Peer) []*Peer {
	ring := make([]*Peer, len(peers))
	for i := range peers {
		ring[i] = &peers[i]
	}
	slices.SortFunc(ring, func(a, b *Peer) int { return a.position.Compare(b.position) })
	return ring
}

// Ranked yields the peers, nearest to target first, by Kademlia's distance. The
// first few cost only the logarithm of the cluster's size. The caller must not
// change them.
func (v View) Ranked(target Position) iter.Seq[*Peer] {
	return func(yield func(*Peer) bool) {
		if len(v.peers) > 0 {
			rank(v.ring(), &target, 0, yield)
		}
	}
}

// rank takes peers that agree in all the bits before the given one.
func rank(ring []*Peer, target *Position, bit int, yield func(*Peer) bool) bool {
	if len(ring) <= 1 || bit == 8*len(target) {
		return len(ring) == 0 || yield(ring[0])
	}
	split := sort.Search(len(ring), func(i int) bool { return ring[i].position.bit(bit) })
	near, far := ring[:split], ring[split:]
	if target.bit(bit) {
		near, far = far, near
	}
	return rank(near, target, bit+1, yield) && rank(far, target, bit+1, yield)
}

// Nearest returns up to n peers, nearest to key first.
func (v View) Nearest(key string, n int) (ids []peer.ID) {
	for p := range v.Ranked(PositionOf(key)) {
		if len(ids) == n {
			break
		}
		ids = append(ids, p.ID)
	}
	return ids
}
