// Package blocks is the cluster's file system. Files are cut into blocks that
// live on the peers nearest their hashes, and named in the ledger.
//
// A write goes in three steps: draft the names, store the blocks under the
// write's holds, and commit the names. Nothing shows before the commit, and a
// write that fails is abandoned, which frees its blocks. Once a holder has the
// names, they are its reason to keep the blocks.
//
// In the background each peer looks after the blocks that it has: it repairs,
// rebalances, scrubs and collects them.
package blocks

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/semaphore"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/store"
	"github.com/shoalmr/shoal/dht"
	"github.com/shoalmr/shoal/dht/member"
)

// Config is what a peer gives to files.
type Config struct {
	FS  vfs.FS
	Dir string
	// Disk is the most that blocks may take. Without it, they leave a part of the disk free.
	Disk *int64
	// Memory is for blocks in transit, beyond the one that each open file needs.
	Memory int64
	Pace   Pace
}

// Pace is how long upkeep waits, and how fast it goes.
type Pace struct {
	RepairAfter time.Duration // the loss of a peer
	Trash       time.Duration
	// Grace is how long a surplus copy stays, and so does a write whose peer is silent.
	Grace time.Duration
	// The rates are in bytes a second, on each peer.
	RepairRate, BalanceRate, ScrubRate int
}

// DefaultPace is the pace unless a setting changes it.
var DefaultPace = Pace{
	RepairAfter: 10 * time.Minute, Trash: 24 * time.Hour, Grace: 7 * 24 * time.Hour,
	RepairRate: 100 << 20, BalanceRate: 16 << 20, ScrubRate: 8 << 20,
}

// urgently is the wait for a lost peer when one copy is left.
func (p Pace) urgently() time.Duration { return p.RepairAfter / 10 }

// retry is the wait before trying again, or asking again.
func (p Pace) retry() time.Duration { return max(p.urgently(), time.Second) }

// Service is one peer's part in the file system.
type Service struct {
	node  *dht.Node
	store *store.Store
	tree  *names.Tree
	pace  Pace
	// sending bounds the memory of blocks that are on their way to holders.
	sending *semaphore.Weighted
	// prefetching bounds that of blocks fetched before they are needed.
	prefetching *semaphore.Weighted

	writing   sync.Map // the block.WriteIDs that this peer owns and has not finished
	leases    func(block.WriteID) (Lease, bool)
	sources   sources
	upkeep    *upkeep
	leaving   atomic.Bool
	recovered chan struct{} // closed once the store has found all its blocks

	ctx        context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open starts answering for files. Call Start once the node has started.
func Open(node *dht.Node, config Config) (s *Service, err error) {
	s = &Service{
		node: node, pace: config.Pace, upkeep: newUpkeep(config.Pace), recovered: make(chan struct{}),
		leases:      func(block.WriteID) (Lease, bool) { return Lease{}, false },
		sending:     semaphore.NewWeighted(max(config.Memory*2/3, block.MaxSize)),
		prefetching: semaphore.NewWeighted(config.Memory / 3),
	}
	if s.tree, err = names.Open(node.Ledger(), node.RequireMember); err != nil {
		return nil, err
	}
	s.store, err = store.Open(store.Config{
		FS: config.FS, Dir: config.Dir, DB: node.Ledger().DB(), Limit: config.Disk, Wanted: names.Wanted,
		Damaged: func(at member.Position, err error) {
			if err != nil {
				node.Log().Warn("a stored block is damaged, and will be replaced", "error", err)
			}
			s.upkeep.review([]member.Position{at})
		},
	})
	if err != nil {
		return nil, err
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	endpoint := node.Endpoint()
	putProtocol.Serve(endpoint, s.handlePut)
	getProtocol.Serve(endpoint, s.handleGet)
	hasMethod.Handle(endpoint, s.handleHas)
	compareMethod.Handle(endpoint, s.handleCompare)
	verifyMethod.Handle(endpoint, s.handleVerify)
	renewMethod.Handle(endpoint, s.handleRenew)
	abandonMethod.Handle(endpoint, s.handleAbandon)
	goingMethod.Handle(endpoint, s.handleGoing)
	usageMethod.Handle(endpoint, s.handleUsage)
	return s, nil
}

// Start starts the upkeep.
func (s *Service) Start() {
	for _, loop := range []func(context.Context){s.collectLoop, s.repairLoop, s.balanceLoop, s.scrubLoop} {
		s.background.Go(func() { loop(s.ctx) })
	}
}

// Close ends the upkeep.
func (s *Service) Close() {
	s.stop()
	s.background.Wait()
}

// View lets fn read the names, having caught up on all news at and below the given
// clean paths, or patterns.
func (s *Service) View(ctx context.Context, paths []string, fn func(names.Snapshot) error) error {
	if err := s.refresh(ctx, paths); err != nil {
		return err
	}
	return s.tree.View(fn)
}

// Draft is View for a write that other peers will complete. In a conflict it ranks as
// if it were made now, whoever commits it and whenever.
func (s *Service) Draft(ctx context.Context, paths []string, fn func(names.Snapshot, *names.Draft) error) (names.Change, error) {
	draft := s.tree.NewDraft()
	err := s.View(ctx, paths, func(tree names.Snapshot) error {
		draft.Sequence = tree.NextSequence()
		return fn(tree, draft)
	})
	return draft.Change, err
}

func (s *Service) refresh(ctx context.Context, paths []string) (err error) {
	var topics names.Topics
	all := false
	for _, path := range paths {
		topics.Add(names.Topic(path))
		all = all || names.Base(path) == names.Root
	}
	if all { // each top-level folder has its own keepers
		err = cmp.Or(s.node.Refresh(ctx, names.Root), s.tree.View(func(tree names.Snapshot) error {
			for top := range tree.Children(names.Node{Path: names.Root}) {
				if topics.Add(names.Topic(top.Path)); topics.Everyone() {
					break
				}
			}
			return nil
		}))
	}
	return cmp.Or(err, s.node.Refresh(ctx, topics...))
}

func (s *Service) uptime() time.Duration { return s.node.Ledger().DB().Uptime() }

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// warn logs a failure of the upkeep, which is tried again later.
func (s *Service) warn(ctx context.Context, doing string, err error) {
	if err != nil && ctx.Err() == nil {
		s.node.Log().Warn("cannot "+doing, "error", err)
	}
}
