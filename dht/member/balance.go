package member

import (
	"slices"

	kbucket "github.com/libp2p/go-libp2p-kbucket"
	"github.com/libp2p/go-libp2p/core/peer"
)

const keyCandidates = 64

// BalancedKey returns the one of several random keys that is least crowded by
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
	least := crowding(best.ID, positions)
	for range keyCandidates - 1 {
		key := NewKey()
		if crowd := crowding(key.ID, positions); slices.Compare(crowd, least) < 0 {
			best, least = key, crowd
		}
	}
	return best
}

// crowding returns how many leading bits id shares with each position, the most first. A
// block has several holders, so the second and third nearest count as well as the first.
func crowding(id peer.ID, positions []kbucket.ID) []int {
	own, shared := kbucket.ConvertPeerID(id), make([]int, len(positions))
	for i, position := range positions {
		shared[i] = kbucket.CommonPrefixLen(own, position)
	}
	slices.Sort(shared)
	slices.Reverse(shared)
	return shared
}
