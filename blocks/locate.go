package blocks

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

const (
	refsPerCall = 4096
	// firstRing is how many of the nearest peers are always asked about a block.
	firstRing = 8
)

var hasMethod = rpc.Method[[]block.Ref, []bool]{Name: "blocks/has", Role: member.Member, Limit: refsPerCall * 64}

// Locate returns, for each block, the live peers that really hold it. It asks
// the nearest peers, and the rest about blocks that have fewer than copies.
func (s *Service) Locate(ctx context.Context, blocks []block.Ref, copies int) ([][]peer.ID, error) {
	view, holders := s.node.View(), make([][]peer.ID, len(blocks))
	near := firstRing + copies
	for _, ring := range [][2]int{{0, near}, {near, len(view.Peers())}} {
		questions := map[peer.ID][]int{}
		for i, ref := range blocks {
			if len(holders[i]) >= copies || ring[0] >= ring[1] {
				continue
			}
			ranked := place.Place(view, ref.ID.Key(), place.Policy{Copies: ring[1]})
			for _, id := range ranked[min(ring[0], len(ranked)):] {
				questions[id] = append(questions[id], i)
			}
		}
		s.ask(ctx, blocks, questions, holders)
	}
	for _, ids := range holders {
		slices.Sort(ids)
	}
	return holders, ctx.Err()
}

// ask adds each peer to the holders of those of its blocks that it says it has.
func (s *Service) ask(ctx context.Context, blocks []block.Ref, questions map[peer.ID][]int, holders [][]peer.ID) {
	var mu sync.Mutex
	rpc.Each(slices.Collect(maps.Keys(questions)), func(id peer.ID) error {
		for batch := range slices.Chunk(questions[id], refsPerCall) {
			refs := make([]block.Ref, len(batch))
			for j, i := range batch {
				refs[j] = blocks[i]
			}
			has, err := hasMethod.Call(ctx, s.node.Endpoint(), id, refs)
			if err != nil || len(has) != len(batch) {
				return err // a peer that does not answer holds nothing
			}
			mu.Lock()
			for j, i := range batch {
				if has[j] {
					holders[i] = append(holders[i], id)
				}
			}
			mu.Unlock()
		}
		return nil
	})
}

func (s *Service) handleHas(_ context.Context, _ peer.ID, refs []block.Ref) ([]bool, error) {
	has := make([]bool, len(refs))
	for i, ref := range refs {
		has[i] = s.store.Has(ref)
	}
	return has, nil
}
