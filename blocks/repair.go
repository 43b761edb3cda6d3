package blocks

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/store"
	"github.com/shoalmr/shoal/dht/member"
)

const (
	// settleTime lets changes that come together share a sweep.
	settleTime = 250 * time.Millisecond
	// quietTime leaves a new block to its writer, which may still be placing it.
	quietTime = 5 * time.Second
)

// findings is what a pass over some blocks leaves to do.
type findings struct {
	deferred int  // gaps that a nearer holder should fill
	failed   bool // something is worth trying again soon
	surplus  bool
	unrest   bool              // there is something to move or to drop
	owed     []member.Position // blocks that wait for a peer
}

// repairer is the state of the repair loop.
type repairer struct {
	*Service
	began, ended time.Time // the last sweep
	retryAt      time.Time
	deferred     int // by the last sweep
	deferredAt   time.Time
	// owed is the blocks that were written while a peer was away. They come first when it
	// returns, so that it catches up at a cost that follows what it missed.
	owed map[member.Position]bool
	news <-chan struct{} // closed when the cluster has changed since they were looked at
}

// repairLoop reviews blocks that have changed, and sweeps over all of them when the
// cluster has, after a start, and from time to time.
func (s *Service) repairLoop(ctx context.Context) {
	r := &repairer{Service: s, ended: time.Now(), retryAt: time.Now().Add(time.Second), owed: map[member.Position]bool{}, news: s.node.Changed()}
	for r.began = r.ended; ctx.Err() == nil; {
		changed := s.node.Changed()
		select {
		case <-ctx.Done():
		case <-changed:
			sleep(ctx, settleTime/10) // 200 joins need not each be looked at
			s.upkeep.reviewDue.raise()
		case <-s.upkeep.sweepDue:
			r.retryIn(0)
		case <-s.upkeep.reviewDue:
			r.exclusively(ctx, r.review)
		case <-time.After(time.Until(r.nextSweep())):
			r.exclusively(ctx, r.sweep)
		}
	}
}

func (r *repairer) exclusively(ctx context.Context, pass func(context.Context) error) {
	r.upkeep.repairing <- struct{}{}
	defer func() { <-r.upkeep.repairing }()
	if err := cmp.Or(r.tree.CatchUp(), pass(ctx)); err != nil {
		r.warn(ctx, "repair", err)
		r.retryIn(r.pace.retry())
	}
}

func (r *repairer) retryIn(d time.Duration) {
	if at := time.Now().Add(d); r.retryAt.IsZero() || at.Before(r.retryAt) {
		r.retryAt = at
	}
}

func (r *repairer) nextSweep() time.Time {
	took := r.ended.Sub(r.began)
	next := r.ended.Add(max(6*r.pace.RepairAfter, 5*time.Second, 20*took))
	consider := func(event time.Time) {
		if !event.Before(r.began) && event.Before(next) {
			next = event
		}
	}
	consider(r.retryAt)
	for _, p := range r.node.View().Peers() {
		if p.Up {
			consider(p.Since)
		} else {
			consider(p.Since.Add(r.pace.urgently()))
			consider(p.Since.Add(r.pace.RepairAfter))
		}
	}
	if rested := r.ended.Add(min(took, r.pace.retry())); next.Before(rested) {
		next = rested
	}
	return next.Add(settleTime)
}

func (r *repairer) sweep(ctx context.Context) error {
	// The others step in when the nearest holder has let this long pass without progress.
	patience := max(r.pace.RepairAfter/2, time.Second)
	stepIn := r.deferred > 0 && time.Since(r.deferredAt) >= 2*patience
	r.began, r.retryAt = time.Now(), time.Time{}
	defer func() { r.ended = time.Now() }()

	var found findings
	err := r.walk(ctx, func(blocks []store.Block) error {
		found.owed = nil
		return cmp.Or(r.review(ctx), r.repair(ctx, blocks, true, stepIn, &found))
	})
	if found.deferred < r.deferred || r.deferred == 0 || stepIn {
		r.deferredAt = time.Now()
	}
	if r.deferred = found.deferred; found.deferred > 0 {
		r.retryIn(patience)
	}
	r.upkeep.surplus.Store(found.surplus)
	r.follow(found)
	return err
}

func (r *repairer) follow(found findings) {
	if found.failed {
		r.retryIn(r.pace.retry())
	}
	if found.unrest {
		r.upkeep.unrest.raise()
	}
}

func (r *repairer) review(ctx context.Context) error {
	select {
	case <-r.news:
		r.news = r.node.Changed()
		r.upkeep.review(slices.Collect(maps.Keys(r.owed)))
		clear(r.owed)
	default:
	}
	var found findings
	for batch := range slices.Chunk(r.upkeep.takeQueued(), blocksPerCensus) {
		blocks, err := r.store.Blocks(batch)
		if err == nil {
			err = r.repair(ctx, blocks, false, false, &found)
		}
		if err != nil {
			return err
		}
	}
	for _, at := range found.owed[:min(len(found.owed), mostQueued-len(r.owed))] {
		r.owed[at] = true
	}
	if found.deferred > 0 {
		r.retryIn(max(r.pace.RepairAfter/2, time.Second))
	}
	if found.surplus {
		r.upkeep.surplus.Store(true)
	}
	r.follow(found)
	return nil
}

// needed frees the garbage among some blocks, and returns those that need placing now.
func (s *Service) needed(blocks []store.Block, quiet time.Duration) ([]store.Block, error) {
	var garbage []member.Position
	blocks = slices.DeleteFunc(blocks, func(b store.Block) bool {
		if b.Garbage() {
			garbage = append(garbage, b.At)
		}
		return len(b.Policies) == 0 || quiet > 0 && b.Held > 0 && s.uptime()-b.Held < quiet
	})
	return blocks, s.store.Free(garbage)
}

// repair fills the gaps that leave blocks short of copies, and notes what else is due.
func (s *Service) repair(ctx context.Context, blocks []store.Block, sweeping, stepIn bool, found *findings) error {
	blocks, err := s.needed(blocks, quietTime)
	if err != nil {
		return err
	}
	v := s.newSurvey(blocks, sweeping, s.pace.RepairAfter)
	v.run(ctx)
	repairs := consignment{}
	var drops []duty
	for i, d := range v.duties {
		switch gaps := v.gaps(i); {
		case !d.Intact && slices.Contains(d.named, s.node.ID()):
			found.failed = s.heal(ctx, d.Block) != nil && len(v.holders(i)) > 0 || found.failed
		case len(gaps) > 0 && !v.short(i):
			found.unrest = found.unrest || v.nearest(i)
		case len(gaps) > 0 && d.Intact && (stepIn || v.nearest(i)):
			found.failed = !v.consign(repairs, i, gaps) || found.failed
			found.unrest = found.unrest || !slices.Contains(d.named, s.node.ID())
		case len(gaps) > 0:
			found.deferred++
		// A review follows a change to the block's files, which may now want fewer copies.
		case v.droppable(i) && !sweeping:
			drops = append(drops, d)
		case v.droppable(i):
			found.surplus, found.unrest = true, found.unrest || s.dropDue(v, d)
		}
		found.failed = found.failed || slices.ContainsFunc(d.named, func(id peer.ID) bool { return v.answer(id, i) == silent })
		if d.scarce || v.awaits(d) {
			found.owed = append(found.owed, d.At)
		}
	}
	failed := s.hand(ctx, repairs, func(size int64) error { return throttle(ctx, s.upkeep.repairs, size) })
	found.failed = found.failed || len(failed) > 0
	return cmp.Or(s.stampSurplus(v), s.drop(ctx, drops, func(size int64) error { return throttle(ctx, s.upkeep.repairs, size) }))
}

// consign adds a block for some peers, and reports whether all still have room for it.
func (v *survey) consign(c consignment, i int, to []peer.ID) (fits bool) {
	b, fits := v.duties[i].Block, true
	for _, id := range to {
		if v.free[id] < roomFor(b) {
			fits = false
			continue
		}
		c[id], v.free[id] = append(c[id], b), v.free[id]-roomFor(b)
	}
	return fits
}

// heal replaces this peer's copy of a block with another's.
func (s *Service) heal(ctx context.Context, b store.Block) error {
	plain, err := s.fetch(ctx, Placed{b.Ref, b.Policies[0]})
	if err != nil {
		return err
	}
	defer plain.release()
	if err := throttle(ctx, s.upkeep.repairs, b.Length); err != nil {
		return err
	}
	return s.store.Replace(b.Ref, plain)
}
