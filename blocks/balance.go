package blocks

import (
	"cmp"
	"context"
	"slices"

	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/blocks/store"
	"github.com/shoalmr/shoal/dht/member"
)

// balanceLoop moves blocks that have enough copies to where they belong, and drops
// the copies that are left over. It is slow, and stands aside for repair.
func (s *Service) balanceLoop(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.upkeep.unrest:
		}
		failed := false
		err := s.walk(ctx, func(blocks []store.Block) error { return s.balance(ctx, blocks, &failed) })
		s.warn(ctx, "rebalance", err)
		if sleep(ctx, s.pace.retry()) && failed {
			s.upkeep.unrest.raise()
		}
	}
}

func (s *Service) balance(ctx context.Context, blocks []store.Block, failed *bool) error {
	pace := func(size int64) error {
		select {
		case s.upkeep.repairing <- struct{}{}:
			<-s.upkeep.repairing
		case <-ctx.Done():
		}
		return throttle(ctx, s.upkeep.moves, size)
	}
	blocks, err := s.needed(blocks, quietTime)
	if err = cmp.Or(err, pace(0)); err != nil {
		return err
	}
	v, over := s.newSurvey(blocks, true, s.pace.RepairAfter), s.store.Usage().Over
	for i := 0; i < len(blocks) && over > 0; i++ {
		v.duties[i].shed, over = true, over-blocks[i].Length
	}
	v.run(ctx)
	moves := consignment{}
	var drops []duty
	for i, d := range v.duties {
		switch gaps := v.gaps(i); {
		case d.shed && !d.scarce && v.all(i, present, lacking), v.droppable(i) && s.dropDue(v, d):
			drops = append(drops, d)
		case len(gaps) > 0 && v.nearest(i):
			*failed = !v.consign(moves, i, gaps) || *failed
		}
	}
	*failed = len(s.hand(ctx, moves, pace)) > 0 || *failed
	if len(moves) > 0 { // this peer's own copies may now be surplus
		s.upkeep.surplus.Store(true)
	}
	return cmp.Or(s.drop(ctx, drops, pace), s.store.Tidy(ctx))
}

// misplaced reports whether a block is pinned to other zones than this peer's.
func (v *survey) misplaced(d duty) bool {
	zone := v.view.Peer(v.service.node.ID()).Zone
	return !slices.ContainsFunc(d.Policies, func(p place.Policy) bool { return p.Zone == "" || p.Zone == zone })
}

// droppable reports whether this peer's copy is not needed, as all the peers that
// Place names say that they have one.
func (v *survey) droppable(i int) bool {
	d := v.duties[i]
	return len(d.named) > 0 && !slices.Contains(d.named, v.service.node.ID()) && (!d.scarce || v.misplaced(d)) && v.all(i, present)
}

// dropDue keeps a surplus copy for a while, in case the peer that it stood in for goes again.
func (s *Service) dropDue(v *survey, d duty) bool {
	return !d.Intact || v.misplaced(d) || v.tight || d.Surplus > 0 && s.uptime()-d.Surplus >= s.pace.Grace
}

func (s *Service) stampSurplus(v *survey) error {
	var became, ceased []member.Position
	for _, d := range v.duties {
		if surplus := !slices.Contains(d.named, s.node.ID()); surplus && d.Surplus == 0 {
			became = append(became, d.At)
		} else if !surplus && d.Surplus > 0 {
			ceased = append(ceased, d.At)
		}
	}
	return cmp.Or(s.store.SetSurplus(became, true), s.store.SetSurplus(ceased, false))
}

// drop lets go of blocks once every named peer has proved that it has the bytes and
// the reasons to keep them.
func (s *Service) drop(ctx context.Context, duties []duty, pace func(int64) error) error {
	if len(duties) == 0 {
		return nil
	}
	byPosition, positions := map[member.Position]duty{}, make([]member.Position, len(duties))
	for i, d := range duties {
		byPosition[d.At], positions[i] = d, d.At
	}
	drop, blocks, err := s.store.BeginDrop(positions)
	proofs, safe := consignment{}, positions[:0:0]
	for _, b := range blocks {
		if d := byPosition[b.At]; err == nil && slices.Equal(b.Policies, d.Policies) {
			safe = append(safe, b.At)
			for _, id := range d.named {
				proofs[id] = append(proofs[id], b)
			}
		}
	}
	failed := s.hand(ctx, proofs, pace)
	dropped, failure := drop.Finish(slices.DeleteFunc(safe, func(at member.Position) bool { return failed[at] }))
	if dropped > 0 {
		s.node.Log().Info("dropped surplus copies", "blocks", dropped)
	}
	return cmp.Or(err, failure)
}
