package store

import (
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/member"
)

// enter puts a new pack in the index. take is shown each block's entry, or an empty
// one if it has none, and says whether the pack's copy is to be the one in use.
// It returns the blocks that were taken.
func (l lookup) enter(id packID, size int64, items []item, take func(e *entry, found bool) bool) (taken []member.Position) {
	use := packUse{Size: size}
	for _, it := range items {
		use.Live += it.Length
	}
	packTable.Put(l.tx, id[:], use)
	var offset int64
	for _, it := range items {
		at := it.Ref.ID.Position()
		e, found := blockTable.Get(l.tx, at[:])
		if e.Ref = it.Ref; !take(&e, found) {
			l.vacate(id, it.Length)
		} else {
			if found {
				l.vacate(e.Pack, e.Length)
			}
			e.Pack, e.Offset, e.Length, e.Damaged = id, offset, it.Length, false
			blockTable.Put(l.tx, at[:], e)
			taken = append(taken, at)
		}
		offset += it.Length
	}
	return taken
}

// vacate counts some of a pack's bytes as no longer in use.
func (l lookup) vacate(id packID, length int64) {
	use, _ := packTable.Get(l.tx, id[:])
	use.Live, use.Dead = use.Live-length, use.Dead+length
	if packTable.Put(l.tx, id[:], use); use.untidy() {
		l.tx.OnCommit(func() { l.markUntidy(id) })
	}
}

func (l lookup) remove(at member.Position, e entry) {
	blockTable.Delete(l.tx, at[:])
	l.vacate(e.Pack, e.Length)
}

func (l lookup) free(positions []member.Position) (kept []member.Position) {
	for _, at := range positions {
		switch e, found := blockTable.Get(l.tx, at[:]); {
		case !found:
		case len(l.current(e.Holds)) > 0 || len(l.config.Wanted(l.tx, at)) > 0:
			kept = append(kept, at)
		default:
			l.remove(at, e)
		}
	}
	return kept
}

// FreeIn forgets those of the blocks that no hold and no file needs, and returns
// the others that are here. Their room comes back with the next Tidy.
func (s *Store) FreeIn(tx *db.Tx, positions []member.Position) (kept []member.Position) {
	return s.lookup(tx).free(positions)
}

// Free is FreeIn in an update of its own.
func (s *Store) Free(positions []member.Position) error {
	return s.update(func(l lookup) { l.free(positions) })
}

// SetSurplus starts or stops counting how long blocks have been surplus.
func (s *Store) SetSurplus(positions []member.Position, surplus bool) error {
	return s.update(func(l lookup) {
		for _, at := range positions {
			if e, found := blockTable.Get(l.tx, at[:]); found {
				if e.Surplus = 0; surplus {
					e.Surplus = max(s.config.DB.Uptime(), 1)
				}
				blockTable.Put(l.tx, at[:], e)
			}
		}
	})
}

// Drop is the intent to drop copies that are still needed somewhere. The caller
// begins it, then has other peers vouch for the blocks, and then finishes it.
//
// Vouching for a block calls off this peer's own drop of it. So of all the peers
// that drop a block, the one that began last leaves as many copies as vouched.
type Drop struct {
	store     *Store
	positions []member.Position
}

// BeginDrop returns a drop that the caller must finish, and the blocks as they are now.
func (s *Store) BeginDrop(positions []member.Position) (*Drop, []Block, error) {
	d := &Drop{s, positions}
	var blocks []Block
	err := s.update(func(l lookup) { // an update, so that no hold is half placed
		for _, at := range positions {
			if e, found := blockTable.Get(l.tx, at[:]); found {
				blocks = append(blocks, l.describe(at, e))
			}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, b := range blocks {
			s.dropping[b.At] = d
		}
	})
	return d, blocks, err
}

func (s *Store) spare(at member.Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.dropping, at)
}

// take reports whether the drop of a block is still on, and ends it.
func (d *Drop) take(at member.Position) bool {
	d.store.mu.Lock()
	defer d.store.mu.Unlock()
	on := d.store.dropping[at] == d
	if on {
		delete(d.store.dropping, at)
	}
	return on
}

// Finish forgets those of the safe blocks that nobody has come to count on meanwhile,
// and returns how many they are.
func (d *Drop) Finish(safe []member.Position) (dropped int, err error) {
	err = d.store.update(func(l lookup) {
		for _, at := range safe {
			if e, found := blockTable.Get(l.tx, at[:]); found && d.take(at) {
				l.remove(at, e)
				dropped++
			}
		}
	})
	for _, at := range d.positions {
		d.take(at)
	}
	return dropped, err
}
