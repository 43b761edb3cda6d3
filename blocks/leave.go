package blocks

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/blocks/store"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/member"
)

// leaveAttempts allows for peers that fail, or fill up, just as they are handed blocks.
const leaveAttempts = 4

// Left describes the blocks that a leaving peer has handed on.
type Left struct {
	Blocks int   `json:"blocks"`
	Bytes  int64 `json:"bytes"` // on disk
	Total  int64 `json:"total"` // bytes to hand on
	// Short counts those that now have fewer copies than they want, for lack of live peers.
	Short int `json:"short"`
}

// Leave hands this peer's blocks on, retires it, and frees them. It must then be
// stopped. If Leave fails, the peer stays, with all that it had.
func (s *Service) Leave(ctx context.Context, progress func(Left)) (left Left, err error) {
	if !s.leaving.CompareAndSwap(false, true) {
		return left, fault.Errorf(fault.Exists, "this peer is already leaving")
	}
	defer func() {
		if err != nil {
			_, failure := s.node.SetStanding(s.ctx, member.Staying)
			s.warn(s.ctx, "take back leaving", cmp.Or(failure, s.store.Seal(false)))
			s.leaving.Store(false)
		}
	}()
	select {
	case <-s.recovered:
	case <-ctx.Done():
		return left, context.Cause(ctx)
	}
	if err := cmp.Or(s.store.Seal(true), s.declare(ctx, member.Leaving), s.node.Refresh(ctx, ledger.Everyone), s.tree.CatchUp()); err != nil {
		return left, err
	}
	left.Total = s.store.Usage().Used
	err = s.walk(ctx, func(blocks []store.Block) error {
		blocks, err := s.needed(blocks, 0)
		for len(blocks) > 0 && err == nil {
			n := 0
			for size := int64(0); n < len(blocks) && size < 16*batchBytes; n++ {
				size += blocks[n].Length
			}
			err, blocks = s.handOn(ctx, blocks[:n], &left), blocks[n:]
			progress(left)
		}
		return err
	})
	if err = cmp.Or(err, context.Cause(ctx)); err == nil {
		err = s.declare(s.ctx, member.Retired)
	}
	if err == nil {
		s.warn(s.ctx, "free the room of blocks that were handed on", s.clear())
	}
	return left, err
}

// declare fails unless a member that stays has this peer's whole ledger.
func (s *Service) declare(ctx context.Context, standing member.Standing) error {
	told, err := s.node.SetStanding(ctx, standing)
	view := s.node.View()
	if err == nil && !slices.ContainsFunc(told, func(id peer.ID) bool { return view.Peer(id).Standing == member.Staying }) {
		err = fault.Errorf(fault.Unavailable, "no other member is up to take over from this peer; start one, or just stop this one with 'shoal down'")
	}
	return err
}

func (s *Service) handOn(ctx context.Context, blocks []store.Block, left *Left) error {
	for attempt := 1; ; attempt++ {
		v := s.newSurvey(blocks, false, 0)
		v.run(ctx)
		proofs, unsure := consignment{}, map[member.Position]error{}
		for i, d := range v.duties {
			if err := v.obstacle(i); err != nil {
				unsure[d.At] = err
				continue
			}
			for _, id := range d.named {
				// A damaged copy has nothing to give, and the others repair it.
				if answer := v.answer(id, i); answer == present || d.Intact && slices.Contains(v.gaps(i), id) {
					proofs[id] = append(proofs[id], d.Block)
				}
			}
		}
		failed := s.hand(ctx, proofs, func(size int64) error { return throttle(ctx, s.upkeep.repairs, size) })
		var again []member.Position
		var problem error
		for _, d := range v.duties {
			if failed[d.At] || unsure[d.At] != nil {
				again, problem = append(again, d.At), cmp.Or(unsure[d.At], problem)
			} else if left.Blocks, left.Bytes = left.Blocks+1, left.Bytes+d.Length; d.scarce {
				left.Short++
			}
		}
		if len(again) == 0 {
			return nil
		} else if attempt == leaveAttempts || !sleep(ctx, time.Second/2) {
			return cmp.Or(context.Cause(ctx), problem, fault.Errorf(fault.Unavailable, "some blocks could not be handed on, so this peer stays; its log says why"))
		}
		var err error
		if blocks, err = s.store.Blocks(again); err != nil {
			return err
		}
	}
}

// obstacle says why a block cannot be safe without this peer. It is safe with all the
// copies that it wants or, if the live peers are fewer, with one on each.
func (v *survey) obstacle(i int) error {
	d := v.duties[i]
	for _, policy := range d.Policies {
		possible := len(place.Place(v.view, d.At, policy, place.Live))
		named := len(place.Place(v.view, d.At, policy, func(p *member.Peer) bool { return slices.Contains(d.named, p.ID) }))
		if named < max(possible, 1) {
			return fault.Errorf(fault.Unavailable, "this peer's blocks would not be safe without it, so it stays: %v", errNowhere(policy, possible > 0))
		}
	}
	if !v.all(i, present, lacking, unwanted) {
		return fault.Errorf(fault.Unavailable, "a peer that should take blocks does not answer, so this one stays; try again")
	}
	return nil
}

func (s *Service) clear() error {
	err := s.walk(s.ctx, func(blocks []store.Block) error {
		var positions []member.Position
		for _, b := range blocks {
			if len(b.Policies) > 0 || b.Garbage() { // any other was not handed on
				positions = append(positions, b.At)
			}
		}
		drop, _, err := s.store.BeginDrop(positions)
		_, failure := drop.Finish(positions)
		return cmp.Or(err, failure)
	})
	return cmp.Or(err, s.store.Tidy(s.ctx))
}
