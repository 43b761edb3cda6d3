package blocks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

const (
	abandonTime = 10 * time.Second
	// confirmTime is how long a commit waits for a holder of each block to hear of it.
	confirmTime = 30 * time.Second
	// newsBytes is how much of a write is pushed; holders pull the rest.
	newsBytes = 4 << 20
)

var (
	// renewMethod tells a holder that a write is being committed, and asks whether it
	// still has all that it took for it.
	renewMethod   = rpc.Method[block.WriteID, bool]{Name: "blocks/renew", Role: member.Member, Limit: 1 << 10}
	abandonMethod = rpc.Method[block.WriteID, rpc.None]{Name: "blocks/abandon", Role: member.Member, Limit: 1 << 10}
	// goingMethod asks a write's owner whether it may yet be, or has been, committed.
	goingMethod = rpc.Method[block.WriteID, bool]{Name: "blocks/going", Role: member.Member, Limit: 1 << 10}
)

// Copies says how durable a write is.
type Copies struct {
	Made   int `json:"copies"` // of the names, and of the block that has the fewest
	Wanted int `json:"wanted"`
}

// Own tells holders that ask that a write goes on, until done is called. After that,
// they free its blocks unless it was committed.
func (s *Service) Own(write block.WriteID) (done func()) {
	s.writing.Store(write, true)
	return func() { s.writing.Delete(write) }
}

// commit makes a write's names visible everywhere. A copy that is kept by the given
// hold counts only if its holder has the names too, as it would not last otherwise.
//
// If it fails the write is abandoned, unless the error says that it may yet appear.
func (s *Service) commit(ctx context.Context, draft *names.Draft, hold block.WriteID, stored Stored) (Copies, error) {
	holders := s.renew(ctx, hold, stored.Holders())
	var news []ledger.Record
	var err error
	if made, wanted := stored.Copies(holders); made == 0 && wanted > 0 {
		err = fault.Errorf(fault.Unavailable, "the only peers that had some of the new blocks were lost; try again")
	} else if news, err = s.record(ctx, draft); err == nil && len(news) == 0 {
		return Copies{}, nil
	}
	var told []peer.ID
	if err = cmp.Or(context.Cause(ctx), err); err == nil {
		// Past this point the names exist, so they must be seen through to their keepers.
		told, err = s.node.Publish(s.ctx, news, draft.Topics, holders)
	}
	if err != nil {
		s.Abandon(ctx, hold)
		return Copies{}, err
	}
	if len(stored.Sets) == 0 {
		return Copies{len(told), len(told)}, nil
	}
	for start := time.Now(); ; {
		sure := s.renew(s.ctx, hold, slices.DeleteFunc(told, func(id peer.ID) bool { return !slices.Contains(holders, id) }))
		if made, wanted := stored.Copies(sure); made > 0 {
			return Copies{made, wanted}, nil
		}
		if time.Since(start) > confirmTime || !sleep(s.ctx, time.Second) {
			return Copies{}, fault.Errorf(fault.Unavailable, "lost the peers that have the new blocks just as the write ended, so it may or may not last; check it with 'shoal fsck' when they are back")
		}
		told, _ = s.node.Publish(s.ctx, news, nil, holders) // telling nobody is as good an answer
	}
}

// record puts all but the last of a write's records in the ledger, and returns those.
func (s *Service) record(ctx context.Context, draft *names.Draft) (news []ledger.Record, err error) {
	size := 0
	err = draft.Records(s.node.Now(), func(r ledger.Record) (err error) {
		if size >= newsBytes {
			err, news, size = cmp.Or(context.Cause(ctx), s.node.Ledger().Add(news...)), nil, 0
		}
		news, size = append(news, s.node.Sign(r)), size+len(r.Body)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot record the names: %w", err)
	}
	return news, nil
}

// renew returns those of the holders that still have what they took for a write.
func (s *Service) renew(ctx context.Context, write block.WriteID, holders []peer.ID) (sure []peer.ID) {
	for i, err := range rpc.Each(holders, func(id peer.ID) error {
		has, err := renewMethod.Call(ctx, s.node.Endpoint(), id, write)
		if err == nil && !has {
			err = fault.Errorf(fault.NotFound, "it has let the write go")
		}
		return err
	}) {
		if err == nil {
			sure = append(sure, holders[i])
		}
	}
	return sure
}

func (s *Service) handleRenew(_ context.Context, _ peer.ID, write block.WriteID) (bool, error) {
	open, abandoned, err := s.store.Renew(write, true)
	if err != nil || open || abandoned {
		return open, cmp.Or(err, s.node.Ledger().DB().Sync())
	}
	return s.Committed(write)
}

func (s *Service) handleGoing(_ context.Context, _ peer.ID, write block.WriteID) (bool, error) {
	if _, going := s.writing.Load(write); going {
		return true, nil
	}
	if lease, known := s.leases(write); known {
		return lease.Going || lease.Linger > 0, nil
	}
	return s.Committed(write)
}

// Committed reports whether this peer has all the names that a hold was placed for.
func (s *Service) Committed(hold block.WriteID) (bool, error) {
	if committed, err := s.tree.Committed(hold); committed || err != nil {
		return committed, err
	}
	return s.tree.Committed(hold.Tried())
}

// Abandon frees the blocks of a write that was not committed and never will be.
// Only its owner can know that. It works even when ctx has ended. Holders that it
// misses find out when they next ask.
func (s *Service) Abandon(ctx context.Context, write block.WriteID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abandonTime)
	defer cancel()
	rpc.Each(s.node.View().Trusted().IDs(), func(id peer.ID) error {
		_, err := abandonMethod.Call(ctx, s.node.Endpoint(), id, write)
		return err
	})
}

func (s *Service) handleAbandon(ctx context.Context, _ peer.ID, write block.WriteID) (rpc.None, error) {
	if committed, err := s.Committed(write); err != nil {
		return rpc.None{}, err
	} else if committed {
		return rpc.None{}, fault.Errorf(fault.Invalid, "the write was committed")
	}
	return rpc.None{}, cmp.Or(s.store.End(write, true, func([]member.Position) {}), s.store.Tidy(ctx))
}
