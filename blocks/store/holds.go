package store

import (
	"crypto/rand"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
)

var (
	writeTable     = db.Table[Write]("sw")             // by write
	heldTable      = db.Table[[]member.Position]("sh") // by write and a random suffix
	abandonedTable = db.Table[struct{}]("sa")          // by write
)

// heldBy is a hold as a block's entry keeps it. It counts while its write is open.
type heldBy struct {
	_      struct{} `cbor:",toarray"`
	Write  block.WriteID
	Policy place.Policy
	Placed time.Duration // uptime
}

// Write is a write that has holds here.
type Write struct {
	_                   struct{} `cbor:",toarray"`
	ID                  block.WriteID
	Owner               peer.ID
	Lingers, Committing bool
	// Found is set for the blocks that Recover took in, which are in no real write.
	Found   bool
	Renewed time.Duration // uptime
	// Open is false once its holds have ended, and only their blocks are left to free.
	Open bool
}

func (l lookup) write(id block.WriteID) Write {
	w, known := l.writes[id]
	if !known {
		w, _ = writeTable.Get(l.tx, id[:])
		l.writes[id] = w
	}
	return w
}

func (l lookup) setWrite(w Write) {
	l.writes[w.ID] = w
	writeTable.Put(l.tx, w.ID[:], w)
}

func (l lookup) current(holds []heldBy) []heldBy {
	return slices.DeleteFunc(holds, func(h heldBy) bool { return !l.write(h.Write).Open })
}

// open readies the store for blocks with these holds, and returns those of them
// whose writes have not been abandoned here, unless their commit had begun. Having none left is an error.
func (l lookup) open(holds []block.Hold) ([]block.Hold, error) {
	if l.sealed.Load() {
		return nil, fault.Errorf(fault.Unavailable, "it is leaving the cluster")
	}
	open := slices.DeleteFunc(slices.Clone(holds), func(h block.Hold) bool { return !h.Committing && abandonedTable.Has(l.tx, h.Write[:]) })
	if len(open) == 0 && len(holds) > 0 {
		return nil, fault.Errorf(fault.Stale, "the write was abandoned")
	}
	for _, h := range open {
		l.setWrite(Write{ID: h.Write, Owner: h.Owner, Lingers: h.Lingers, Committing: h.Committing || l.write(h.Write).Committing, Renewed: l.config.DB.Uptime(), Open: true})
	}
	return open, nil
}

// hold adds holds to an entry. Whoever asked will count on this copy, so any drop of it is off.
func (l lookup) hold(e *entry, holds []block.Hold) {
	l.spare(e.Ref.ID.Position())
	e.Holds = l.current(e.Holds)
	for _, h := range holds {
		if !slices.ContainsFunc(e.Holds, func(held heldBy) bool { return held.Write == h.Write && held.Policy == h.Policy }) {
			e.Holds = append(e.Holds, heldBy{Write: h.Write, Policy: h.Policy, Placed: l.config.DB.Uptime()})
		}
	}
}

// list notes the blocks to look at again when the holds end.
func (l lookup) list(holds []block.Hold, positions []member.Position) {
	for i := 0; i < len(holds) && len(positions) > 0; i++ {
		heldTable.Put(l.tx, append(holds[i].Write[:], rand.Text()[:16]...), positions)
	}
}

// Hold adds holds to those of the blocks that are stored intact, and reports which
// they are. The holds are durable after the database's next Sync.
func (s *Store) Hold(positions []member.Position, holds []block.Hold) ([]bool, error) {
	has := make([]bool, len(positions))
	return has, s.config.DB.Update(func(tx *db.Tx) error {
		l := s.lookup(tx)
		holds, err := l.open(holds)
		if err != nil {
			return err
		}
		var held []member.Position
		for i, at := range positions {
			if e, found := blockTable.Get(tx, at[:]); found && l.intact(e) {
				l.hold(&e, holds)
				blockTable.Put(tx, at[:], e)
				has[i], held = true, append(held, at)
			}
		}
		l.list(holds, held)
		return nil
	})
}

// Seal makes the store refuse all new blocks and holds, or take them again. Once it
// returns, none is under way.
func (s *Store) Seal(sealed bool) error {
	s.sealed.Store(sealed)
	return s.update(func(lookup) {})
}

// Writes returns the writes that have holds here.
func (s *Store) Writes() (writes []Write, err error) {
	err = s.view(func(l lookup) {
		for _, w := range writeTable.Scan(l.tx, nil) {
			writes = append(writes, w)
		}
	})
	return writes, err
}

// Renew notes that a write goes on, and perhaps is being committed. It reports whether
// the write has holds here, and whether it had some that were ended before its commit.
func (s *Store) Renew(id block.WriteID, committing bool) (open, abandoned bool, err error) {
	err = s.update(func(l lookup) {
		w := l.write(id)
		if open, abandoned = w.Open, abandonedTable.Has(l.tx, id[:]); open && (!committing || !w.Committing) {
			w.Renewed, w.Committing = s.config.DB.Uptime(), w.Committing || committing
			l.setWrite(w)
		}
	})
	return open, abandoned, err
}

// End ends a write's holds, and passes its blocks to kept, in batches. An abandoned write
// can place no more, and those of its blocks that nothing else needs are freed instead.
func (s *Store) End(id block.WriteID, abandoned bool, kept func([]member.Position)) error {
	err := s.update(func(l lookup) {
		if w := l.write(id); w.Open {
			w.Open = false
			l.setWrite(w)
		}
		if abandoned {
			abandonedTable.Put(l.tx, id[:], struct{}{})
		}
	})
	var from []byte // skips the rows that have just been deleted
	for more := true; more && err == nil; {
		more = false
		err = s.update(func(l lookup) {
			if l.write(id).Open {
				return // a late block has opened it again
			}
			for key, positions := range heldTable.From(l.tx, append(id[:], from...)) {
				if more = block.WriteID(key) == id; more {
					from = key[len(id):]
					heldTable.Delete(l.tx, key)
					if abandoned {
						positions = l.free(positions)
					}
					l.tx.OnCommit(func() { kept(positions) })
					return
				}
				break
			}
			writeTable.Delete(l.tx, id[:])
		})
	}
	return err
}
