// Package blocks is the cluster's file system. Files are cut into blocks that
// live on the peers nearest their hashes, and named in the ledger.
//
// A write goes in three steps: draft the names, store the blocks under the
// write's holds, and commit the names. Nothing shows before the commit, and a
// write that fails is abandoned, which frees its blocks.
package blocks

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/sync/semaphore"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/buffer"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/store"
	"github.com/shoalmr/shoal/dht"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

const abandonTime = 10 * time.Second

var abandonMethod = rpc.Method[block.WriteID, rpc.None]{Name: "blocks/abandon", Role: member.Member, Limit: 1 << 10}

// blockBuffer holds the plain bytes of any block.
type blockBuffer [block.MaxSize]byte

var blockBuffers = sync.Pool{New: func() any { return (*blockBuffer)(buffer.Reserve[byte](block.MaxSize)[:block.MaxSize]) }}

// Service is one peer's part in the file system.
type Service struct {
	node  *dht.Node
	store *store.Store
	tree  *names.Tree
	// sending bounds the memory of blocks that are on their way to holders.
	sending *semaphore.Weighted
	// prefetching bounds that of blocks fetched before they are needed.
	prefetching *semaphore.Weighted
}

// Open starts serving the blocks kept in dir. Blocks in transit take up to the
// given memory, beyond the one that each open file needs.
func Open(node *dht.Node, dir string, memory int64) (*Service, error) {
	tree, err := names.Open(node.Ledger(), node.RequireMember)
	if err != nil {
		return nil, err
	}
	blocks, err := store.Open(dir)
	if err != nil {
		return nil, err
	}
	s := &Service{
		node: node, store: blocks, tree: tree,
		sending:     semaphore.NewWeighted(max(memory*2/3, block.MaxSize)),
		prefetching: semaphore.NewWeighted(memory / 3),
	}
	putProtocol.Serve(node.Endpoint(), s.handlePut)
	getProtocol.Serve(node.Endpoint(), s.handleGet)
	hasMethod.Handle(node.Endpoint(), s.handleHas)
	abandonMethod.Handle(node.Endpoint(), s.handleAbandon)
	return s, nil
}

// Close closes the store. The node must have been closed first.
func (s *Service) Close() error { return s.store.Close() }

// Tree returns the names, having caught up on all news at and below the given
// clean paths.
func (s *Service) Tree(ctx context.Context, paths ...string) (*names.Tree, error) {
	var topics []string
	for _, path := range paths {
		topics = append(topics, names.Topic(path))
		if path != names.Root {
			continue
		}
		// Everything is below the root, and each top-level folder has its own keepers.
		if err := s.node.Refresh(ctx, names.Root); err != nil {
			return nil, err
		}
		tops, err := s.tree.List(names.Node{Path: names.Root})
		if err != nil {
			return nil, err
		}
		for _, top := range tops {
			topics = append(topics, top.Path)
		}
	}
	return s.tree, s.node.Refresh(ctx, topics...)
}

// Commit makes a write's names visible everywhere, and returns the number of
// copies that all of it has. If it fails, nothing was committed.
func (s *Service) Commit(ctx context.Context, change *names.Change, stored Stored) (copies int, err error) {
	if stored.Copies, err = s.recount(ctx, change, stored); err != nil {
		return 0, err
	}
	records, err := change.Records(time.Now())
	if err != nil {
		return 0, err
	}
	for i, r := range records {
		records[i] = s.node.Sign(r)
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	// Past this point the names exist, so they must be seen through to their keepers.
	copies, err = s.node.Publish(context.WithoutCancel(ctx), records, change.Topics, stored.Holders)
	if err != nil {
		return 0, fmt.Errorf("record the names: %w", err)
	}
	if stored.Copies > 0 {
		copies = min(copies, stored.Copies)
	}
	return copies, nil
}

// recount returns how many copies a write's blocks still have, given that
// holders may have been lost since they took them. None is an error.
func (s *Service) recount(ctx context.Context, change *names.Change, stored Stored) (int, error) {
	if view := s.node.View(); !slices.ContainsFunc(stored.Holders, func(id peer.ID) bool { return !view.Peer(id).Up }) {
		return stored.Copies, nil
	}
	holders, err := s.Locate(ctx, change.Blocks(), stored.Copies)
	for _, live := range holders {
		stored.Copies = min(stored.Copies, len(live))
	}
	if err == nil && stored.Copies == 0 {
		err = fault.Errorf(fault.Unavailable, "the only peers that had some of the new blocks were lost; try again")
	}
	return stored.Copies, err
}

// Committed reports whether this peer has heard of a write's commit.
func (s *Service) Committed(write block.WriteID) (bool, error) { return s.tree.Committed(write) }

// Abandon frees the blocks of a write that was not committed and never will be.
// Only its writer can know that. It works even when ctx has ended.
func (s *Service) Abandon(ctx context.Context, write block.WriteID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abandonTime)
	defer cancel()
	rpc.Each(s.node.View().Trusted().IDs(), func(id peer.ID) error {
		if _, err := abandonMethod.Call(ctx, s.node.Endpoint(), id, write); err != nil {
			s.node.Log().Warn("cannot free an abandoned write", "peer", s.node.View().Label(id), "error", err)
		}
		return nil
	})
}

func (s *Service) handleAbandon(_ context.Context, _ peer.ID, write block.WriteID) (rpc.None, error) {
	if committed, err := s.tree.Committed(write); err != nil {
		return rpc.None{}, err
	} else if committed {
		return rpc.None{}, fault.Errorf(fault.Invalid, "the write was committed")
	}
	return rpc.None{}, s.store.Abandon(write)
}
