package member

import (
	"bytes"

	kbucket "github.com/libp2p/go-libp2p-kbucket"
	"github.com/libp2p/go-libp2p/core/peer"
)

const keyCandidates = 64

// BalancedKey returns the one of several random keys that lies farthest from
// the taken IDs, so that peers get even shares of the key space. With nothing
// taken, the key is simply random.
func BalancedKey(taken []peer.ID) Key {
	best := NewKey()
	if len(taken) == 0 {
		return best
	}
	positions := make([]kbucket.ID, len(taken))
	for i, id := range taken {
		positions[i] = kbucket.ConvertPeerID(id)
	}
	widest := clearance(best.ID, positions)
	for range keyCandidates - 1 {
		key := NewKey()
		if room := clearance(key.ID, positions); bytes.Compare(room, widest) > 0 {
			best, widest = key, room
		}
	}
	return best
}

// clearance returns the distance from id to the nearest of the positions.
func clearance(id peer.ID, positions []kbucket.ID) (least kbucket.ID) {
	own := kbucket.ConvertPeerID(id)
	for _, position := range positions {
		if distance := kbucket.Xor(own, position); least == nil || bytes.Compare(distance, least) < 0 {
			least = distance
		}
	}
	return least
}
