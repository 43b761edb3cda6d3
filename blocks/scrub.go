package blocks

import (
	"cmp"
	"context"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

const (
	blocksPerScrub = 64
	// leastScrubCost stands for the seek that even a tiny block needs.
	leastScrubCost = 16 << 10
)

// verifyMethod has a holder hash its copies now, so that it knows which are damaged.
var verifyMethod = rpc.Method[[]block.Ref, rpc.None]{Name: "blocks/verify", Role: member.Member, Limit: blocksPerCensus * 64}

func (s *Service) handleVerify(ctx context.Context, _ peer.ID, refs []block.Ref) (rpc.None, error) {
	for i := 0; i < len(refs) && ctx.Err() == nil; i++ {
		_ = s.store.Verify(refs[i]) // the store keeps the verdict
	}
	return rpc.None{}, ctx.Err()
}

// scrubLoop hashes every block in turn, slowly, and rests twenty times as long.
func (s *Service) scrubLoop(ctx context.Context) {
	for took := time.Duration(0); sleep(ctx, max(min(20*took, s.pace.Grace), s.pace.RepairAfter, time.Second)); {
		start := time.Now()
		s.warn(ctx, "scrub", s.scrub(ctx))
		took = time.Since(start)
	}
}

func (s *Service) scrub(ctx context.Context) error {
	limiter := newLimiter(s.pace.ScrubRate)
	upTo, err := s.store.Scrubbed()
	for err == nil {
		blocks, failure := s.store.After(upTo, blocksPerScrub)
		if failure != nil || len(blocks) == 0 {
			return cmp.Or(failure, s.store.SetScrubbed(member.Position{}))
		}
		for _, b := range blocks {
			if err := throttle(ctx, limiter, max(int64(b.Size), leastScrubCost)); err != nil {
				return err
			}
			if upTo = b.At; s.store.Verify(b.Ref) != nil {
				s.upkeep.review([]member.Position{b.At})
			}
		}
		err = s.store.SetScrubbed(upTo)
	}
	return err
}
