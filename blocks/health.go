package blocks

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/blocks/store"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

// mostNamed bounds the damaged files that a check names.
const mostNamed = 10_000

var usageMethod = rpc.Method[rpc.None, store.Usage]{Name: "blocks/usage", Role: member.Member, Limit: 1 << 10}

// Health counts files and their blocks, by the copies on live peers.
type Health struct {
	Files           int `json:"files"`
	Blocks          int `json:"blocks"`
	UnderReplicated int `json:"under_replicated"` // but not missing
	Missing         int `json:"missing"`
	// Damaged names the first of the DamagedFiles, which have missing blocks.
	Damaged      []string `json:"damaged"`
	DamagedFiles int      `json:"damaged_files"`
}

// Check finds every block of the selected files. With verify, their holders first
// hash them.
func (s *Service) Check(ctx context.Context, selection Selection, verify bool) (Health, error) {
	health := Health{Damaged: []string{}}
	var files []names.Node
	var blocks []Placed
	flush := func() error {
		holders, err := s.Locate(ctx, blocks)
		if err == nil && verify {
			s.verify(ctx, blocks, holders)
			holders, err = s.Locate(ctx, blocks)
		}
		for _, file := range files {
			n := len(file.File.Manifest.Blocks)
			health.add(file, holders[:n])
			holders = holders[n:]
		}
		files, blocks = files[:0], blocks[:0]
		return err
	}
	err := s.Select(ctx, selection, func(tree names.Snapshot, top names.Node) error {
		for file := range tree.Files(top, nil) {
			if files, blocks = append(files, file), AppendFile(blocks, file.File); max(len(files), len(blocks)) >= blocksPerCensus {
				if err := flush(); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err == nil {
		err = flush()
	}
	return health, err
}

func (h *Health) add(file names.Node, holders [][]peer.ID) {
	h.Files, h.Blocks = h.Files+1, h.Blocks+len(holders)
	missing := h.Missing
	for _, ids := range holders {
		if len(ids) == 0 {
			h.Missing++
		} else if len(ids) < file.File.Policy.Copies {
			h.UnderReplicated++
		}
	}
	if h.Missing == missing {
		return
	}
	if h.DamagedFiles++; len(h.Damaged) < mostNamed {
		h.Damaged = append(h.Damaged, file.Path)
	}
}

func (s *Service) verify(ctx context.Context, blocks []Placed, holders [][]peer.ID) {
	refs := map[peer.ID][]block.Ref{}
	for i, ids := range holders {
		// A copy that once failed to read may be sound again.
		ids = append(place.Place(s.node.View(), blocks[i].ID.Position(), blocks[i].Policy, place.Live), ids...)
		for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
			refs[id] = append(refs[id], blocks[i].Ref)
		}
	}
	rpc.Each(slices.Collect(maps.Keys(refs)), func(id peer.ID) error {
		for batch := range slices.Chunk(refs[id], blocksPerScrub) {
			if _, err := verifyMethod.Call(ctx, s.node.Endpoint(), id, batch); err != nil {
				return err
			}
		}
		return nil
	})
}

// Usage returns the room on each member that answers.
func (s *Service) Usage(ctx context.Context) (map[peer.ID]store.Usage, error) {
	if err := s.node.RequireMember(s.node.ID()); err != nil {
		return nil, err
	}
	all := map[peer.ID]store.Usage{}
	var mu sync.Mutex
	rpc.Each(s.node.View().Trusted().IDs(), func(id peer.ID) error {
		usage, err := usageMethod.Call(ctx, s.node.Endpoint(), id, rpc.None{})
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			all[id] = usage
		}
		return err
	})
	return all, context.Cause(ctx)
}

func (s *Service) handleUsage(context.Context, peer.ID, rpc.None) (store.Usage, error) {
	return s.store.Usage(), nil
}
