package blocks

import (
	"context"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/place"
)

// Lease says how long holds last that no one peer owns, such as a job's.
type Lease struct {
	Going  bool
	Linger time.Duration // the least that they are kept unused, even if the write is not known
}

// SetLeases names who answers for a write before its owner is asked. Call it before Start.
func (s *Service) SetLeases(leases func(block.WriteID) (_ Lease, known bool)) { s.leases = leases }

// Hold keeps blocks where they are for a write that this peer owns, and returns
// the live holders of each.
func (s *Service) Hold(ctx context.Context, write block.WriteID, blocks []Placed) ([][]peer.ID, error) {
	var policies []place.Policy
	for _, b := range blocks {
		if !slices.Contains(policies, b.Policy) {
			policies = append(policies, b.Policy)
		}
	}
	holders := make([][]peer.ID, len(blocks))
	for _, policy := range policies {
		alike := slices.DeleteFunc(slices.Clone(blocks), func(b Placed) bool { return b.Policy != policy })
		found, err := s.find(ctx, alike, []block.Hold{{Write: write, Owner: s.node.ID(), Policy: policy}})
		if err != nil {
			return nil, err
		}
		for i, b := range blocks {
			if b.Policy == policy {
				holders[i], found = found[0], found[1:]
			}
		}
	}
	return holders, nil
}

// HoldFiles is Hold for whole files. It lists those that have a block out of reach.
func (s *Service) HoldFiles(ctx context.Context, write block.WriteID, files []names.File) (stored Stored, missing []int, err error) {
	var all []Placed
	for i := range files {
		all = AppendFile(all, &files[i])
	}
	holders, err := s.Hold(ctx, write, all)
	if err != nil {
		return stored, nil, err
	}
	for i, file := range files {
		for _, ids := range holders[:len(file.Manifest.Blocks)] {
			if stored.addSet(HolderSet{Peers: ids, Wanted: file.Policy.Copies}); len(ids) == 0 && (len(missing) == 0 || missing[len(missing)-1] != i) {
				missing = append(missing, i)
			}
		}
		holders = holders[len(file.Manifest.Blocks):]
	}
	return stored, missing, nil
}

// CommitOutput puts stored files in the output folder of a drafted change, and commits
// it. Peers that each commit the same files make one write between them. If some of
// the files are out of reach, it lists them and commits nothing.
func (s *Service) CommitOutput(ctx context.Context, change names.Change, name func(int) string, files []names.File) (_ Copies, missing []int, err error) {
	draft := s.tree.Complete(change, name, files)
	// Each peer holds the blocks apart, so that one that gives up frees nothing of another's.
	try := draft.Write.NewTry()
	defer s.Own(try)()
	stored, missing, err := s.HoldFiles(ctx, try, files)
	if err != nil || len(missing) > 0 {
		s.Abandon(ctx, try)
		return Copies{}, missing, err
	}
	copies, err := s.commit(ctx, draft, try, stored)
	return copies, nil, err
}

// OutputCommitted reports whether this peer knows of any output of the change with this ID.
func (s *Service) OutputCommitted(change block.WriteID) (bool, error) {
	return s.tree.Completed(change)
}
