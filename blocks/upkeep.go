package blocks

import (
	"context"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/time/rate"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/store"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

// mostQueued bounds the blocks that are remembered singly. Past it, a sweep is as cheap.
const mostQueued = 1 << 16

// signal wakes one goroutine, once however often it is raised.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// upkeep is what the background loops share.
type upkeep struct {
	pace                        Pace
	repairs, moves              *rate.Limiter
	reviewDue, sweepDue, unrest signal // for the repair loop, twice, and for the balance loop
	// repairing is held while repair has work, so that rebalancing waits behind it.
	repairing chan struct{}
	surplus   atomic.Bool // the last sweep saw some

	mu      sync.Mutex
	queued  map[member.Position]bool
	refused map[peer.ID]time.Time
	silent  map[peer.ID]time.Time // since when
}

func newUpkeep(pace Pace) *upkeep {
	return &upkeep{
		pace: pace, repairs: newLimiter(pace.RepairRate), moves: newLimiter(pace.BalanceRate),
		reviewDue: make(signal, 1), sweepDue: make(signal, 1), unrest: make(signal, 1), repairing: make(chan struct{}, 1),
		queued: map[member.Position]bool{}, refused: map[peer.ID]time.Time{}, silent: map[peer.ID]time.Time{},
	}
}

func newLimiter(bytesPerSecond int) *rate.Limiter {
	return rate.NewLimiter(rate.Limit(bytesPerSecond), bytesPerSecond)
}

// throttle waits until a limiter allows some more bytes.
func throttle(ctx context.Context, limiter *rate.Limiter, size int64) (err error) {
	for step := int64(limiter.Burst()); size > 0 && err == nil; size -= step {
		err = limiter.WaitN(ctx, int(min(size, step)))
	}
	return err
}

// review has repair look at some blocks soon.
func (u *upkeep) review(positions []member.Position) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.queued)+len(positions) > mostQueued {
		u.sweepDue.raise()
		return
	}
	for _, at := range positions {
		u.queued[at] = true
	}
	if len(positions) > 0 {
		u.reviewDue.raise()
	}
}

func (u *upkeep) takeQueued() []member.Position {
	u.mu.Lock()
	defer u.mu.Unlock()
	queued := u.queued
	u.queued = map[member.Position]bool{}
	return slices.SortedFunc(maps.Keys(queued), member.Position.Compare)
}

// refusing returns the peers that have lately failed to take blocks.
func (u *upkeep) refusing() map[peer.ID]bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	refusing := map[peer.ID]bool{}
	for id, when := range u.refused {
		refusing[id] = time.Since(when) < 5*u.pace.retry()
	}
	return refusing
}

func (u *upkeep) noteSilence(id peer.ID, silent bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if _, known := u.silent[id]; !silent {
		delete(u.silent, id)
	} else if !known {
		u.silent[id] = time.Now()
	}
}

func (u *upkeep) silentFor(id peer.ID) time.Duration {
	u.mu.Lock()
	defer u.mu.Unlock()
	if since, silent := u.silent[id]; silent {
		return time.Since(since)
	}
	return 0
}

// walk passes all the stored blocks to fn, in order and in batches.
func (s *Service) walk(ctx context.Context, fn func([]store.Block) error) error {
	for after := (member.Position{}); ; {
		blocks, err := s.store.After(after, blocksPerCensus)
		if err != nil || len(blocks) == 0 {
			return err
		}
		after = blocks[len(blocks)-1].At
		if err := fn(blocks); err != nil {
			return err
		} else if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

// consignment is the blocks that are to go to each peer.
type consignment map[peer.ID][]store.Block

// hand returns once the peers have verified and synced their blocks, with the holds.
// Only what they lack is sent, each when pace lets it. It returns the blocks that
// some peer did not take.
func (s *Service) hand(ctx context.Context, blocks consignment, pace func(size int64) error) (failed map[member.Position]bool) {
	failed = map[member.Position]bool{}
	var mu sync.Mutex
	rpc.Each(slices.Collect(maps.Keys(blocks)), func(to peer.ID) error {
		// Its reason to keep them is in the ledger.
		err := s.node.Share(ctx, to)
		for rest := blocks[to]; len(rest) > 0; {
			batch := nextBatch(rest)
			// After any failure but an abandoned write, the other batches would fare no better.
			if rest = rest[len(batch):]; err == nil || fault.Is(err, fault.Stale) {
				err = s.handBatch(ctx, to, batch, pace)
			}
			mu.Lock()
			for i := 0; err != nil && i < len(batch); i++ {
				failed[batch[i].At] = true
			}
			mu.Unlock()
		}
		if err != nil && ctx.Err() == nil {
			s.node.Log().Info("a peer did not take some blocks", "peer", s.node.View().Label(to), "error", err)
		}
		return nil
	})
	return failed
}

func nextBatch(blocks []store.Block) []store.Block {
	n := 0
	for size := int64(0); n < min(len(blocks), batchBlocks) && size < batchBytes && slices.Equal(blocks[n].Holds, blocks[0].Holds); n++ {
		if size += blocks[n].Length; n > 0 && blocks[n].Size >= smallBlock {
			break // a large block has a pack of its own, which goes when it does
		}
	}
	return blocks[:n]
}

func (s *Service) handBatch(ctx context.Context, to peer.ID, batch []store.Block, pace func(int64) error) error {
	refs := make([]block.Ref, len(batch))
	for i, b := range batch {
		refs[i] = b.Ref
	}
	result, err := s.send(ctx, refs, batch[0].Holds, []peer.ID{to}, func(w io.Writer, i int) error {
		if err := pace(batch[i].Length); err != nil {
			return err
		}
		return s.store.Copy(w, refs[i])
	})
	if err != nil || len(result.Refusals) == 0 {
		return err
	}
	why := result.Refusals[0].Why
	if why.Code == fault.Stale { // it knows that their writes were abandoned
		for _, hold := range batch[0].Holds {
			s.warn(ctx, "end an abandoned write", s.store.End(hold.Write, true, s.upkeep.review))
		}
		return why
	}
	s.upkeep.mu.Lock()
	defer s.upkeep.mu.Unlock()
	s.upkeep.refused[to] = time.Now()
	return why
}
