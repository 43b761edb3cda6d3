package blocks

import (
	"cmp"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"
)

// Stored says where a write's blocks went. Its size follows the cluster's, and not
// the number of blocks, since few sets of peers are nearest to anything.
type Stored struct {
	Sets []HolderSet // in order
	// SentBlocks and SentBytes count what a holder lacked.
	SentBlocks int
	SentBytes  int64
}

// HolderSet is all the holders of some blocks.
type HolderSet struct {
	_      struct{} `cbor:",toarray"`
	Peers  []peer.ID
	Wanted int // copies
}

func (s *Stored) addSet(set HolderSet) {
	slices.Sort(set.Peers)
	i, found := slices.BinarySearchFunc(s.Sets, set, func(a, b HolderSet) int {
		return cmp.Or(a.Wanted-b.Wanted, slices.Compare(a.Peers, b.Peers))
	})
	if !found {
		s.Sets = slices.Insert(s.Sets, i, set)
	}
}

// Add counts more blocks in.
func (s *Stored) Add(more Stored) {
	for _, set := range more.Sets {
		s.addSet(set)
	}
	s.SentBlocks, s.SentBytes = s.SentBlocks+more.SentBlocks, s.SentBytes+more.SentBytes
}

// Holders returns every peer that has some of the blocks.
func (s Stored) Holders() (ids []peer.ID) {
	for _, set := range s.Sets {
		ids = append(ids, set.Peers...)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Copies returns how many copies the worst placed block has among the given peers,
// and how many it wants. With no blocks, both are 0.
func (s Stored) Copies(among []peer.ID) (copies, wanted int) {
	for i, set := range s.Sets {
		n := 0
		for _, id := range set.Peers {
			if n < set.Wanted && slices.Contains(among, id) {
				n++
			}
		}
		if short := n < set.Wanted; i == 0 || short && copies == wanted || short == (copies < wanted) && n < copies {
			copies, wanted = n, set.Wanted
		}
	}
	return copies, wanted
}
