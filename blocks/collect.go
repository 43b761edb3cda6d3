package blocks

import (
	"cmp"
	"context"
	"time"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/store"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/member"
)

// collectLoop ends holds, empties the trash, and gives the room back.
func (s *Service) collectLoop(ctx context.Context) {
	found, err := s.store.Recover(ctx)
	if s.warn(ctx, "recover blocks", err); found > 0 {
		s.node.Log().Info("found blocks that the index had lost", "blocks", found)
		s.upkeep.sweepDue.raise()
	}
	close(s.recovered)
	rounds := time.NewTicker(min(max(min(s.pace.Trash, s.pace.RepairAfter)/2, 200*time.Millisecond), 5*time.Second))
	defer rounds.Stop()
	for {
		round := false
		select {
		case <-ctx.Done():
			return
		case <-s.tree.Changed():
		case <-rounds.C:
			round = true
		}
		due, err := s.tree.Due(s.pace.Trash)
		if err == nil && (due || round) {
			err = s.collect(ctx, due)
		}
		s.warn(ctx, "free room", err)
	}
}

func (s *Service) collect(ctx context.Context, due bool) error {
	writes, err := s.store.Writes()
	for _, w := range writes {
		err = cmp.Or(err, s.settle(ctx, w))
	}
	if due {
		err = cmp.Or(err, s.release(ctx))
	}
	if usage := s.store.Usage(); usage.Over > 0 || usage.Tight() && s.upkeep.surplus.Swap(false) {
		s.upkeep.unrest.raise()
	}
	return cmp.Or(err, s.store.Tidy(ctx))
}

// settle ends a write's holds if its names have come, or if they never will.
func (s *Service) settle(ctx context.Context, w store.Write) error {
	committed, err := s.Committed(w.ID)
	if err == nil && !committed && w.Open {
		if !s.forsaken(ctx, w) {
			return nil
		}
		committed, err = s.heardOf(ctx, w)
	}
	if err != nil {
		return err
	}
	// A review frees any that the write stored and did not use.
	var blocks []member.Position
	err = s.store.End(w.ID, !committed, func(kept []member.Position) {
		if len(blocks) <= mostQueued {
			blocks = append(blocks, kept...)
		}
	})
	s.upkeep.review(blocks)
	return err
}

// heardOf makes a last attempt to find a write's names.
func (s *Service) heardOf(ctx context.Context, w store.Write) (bool, error) {
	if err := s.node.Refresh(ctx, names.Root); err != nil {
		return false, err
	}
	return s.Committed(w.ID)
}

// forsaken reports whether a write's owner has given it up, or has long been silent.
func (s *Service) forsaken(ctx context.Context, w store.Write) bool {
	idle := s.uptime() - w.Renewed
	if w.Found { // they wait for the ledger, which may have been lost with the index
		return idle >= s.pace.Grace && !s.node.CutOff() || idle >= s.pace.RepairAfter && s.node.PullAll(ctx) && s.tree.CatchUp() == nil
	}
	if idle < s.pace.retry() || w.Lingers && idle < s.pace.Trash {
		return false
	}
	lease, known := s.leases(w.ID)
	if known && !lease.Going || !known && idle < lease.Linger {
		return idle >= lease.Linger
	}
	going, err := known, error(nil)
	if !known {
		going, err = goingMethod.Call(ctx, s.node.Endpoint(), w.Owner, w.ID)
	}
	if err != nil {
		// The names may be with the owner alone, unless it has left and handed its ledger on.
		// Cut off, this peer cannot know that they are not out there.
		withOwner := w.Committing && s.node.View().Peer(w.Owner).Standing != member.Retired
		return idle >= s.pace.Grace && !withOwner && !s.node.CutOff()
	}
	if going {
		_, _, _ = s.store.Renew(w.ID, false) // else it asks again
	}
	return !going
}

// release frees the blocks of versions that have left the trash.
func (s *Service) release(ctx context.Context) error {
	// Some file that this peer has not heard of may use them.
	err := s.node.Refresh(ctx, names.Root)
	for more := true; more && err == nil; err = cmp.Or(err, ctx.Err()) {
		more, err = s.tree.Release(s.pace.Trash, func(tx *db.Tx, blocks []member.Position) {
			kept := s.store.FreeIn(tx, blocks)
			tx.OnCommit(func() { s.upkeep.review(kept) })
		})
	}
	return err
}
