package names

import (
	"encoding/binary"
	"iter"
	"slices"
	"time"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/member"
)

var (
	endedTable = db.Table[ended]("ne")    // as versionTable
	trashTable = db.Table[trashed]("nt")  // by path, removing write and write
	dueTable   = db.Table[struct{}]("nd") // by uptime of arrival, or 0 for at once, and page
)

// ended is a removed version, until its blocks are released.
type ended struct {
	_       struct{} `cbor:",toarray"`
	Version *version // nil if the removal has come first
	Purged  bool     // it cannot be restored
}

// trashed is one removal of a version, by the path that it had.
type trashed struct {
	_        struct{} `cbor:",toarray"`
	Key      []byte
	Sequence uint64
	Written  int64
}

func dueKey(arrived time.Duration, p page) []byte {
	return append(binary.BigEndian.AppendUint64(nil, uint64(arrived)), pageKey(p.Write, p.Number)...)
}

func trashKey(path string, remover, write block.WriteID) []byte {
	return slices.Concat([]byte(path), []byte{0}, remover[:], write[:])
}

// end applies a removal.
func end(tx *db.Tx, p page, e Entry) {
	for _, write := range e.Removal.Versions {
		key := e.key(write)
		old, _ := endedTable.Get(tx, key)
		if v, found := versionTable.Get(tx, key); found && !v.Ghost {
			old.Version = &v
			deleteRow(tx, key)
			haunt(tx, key, v)
		}
		old.Purged = old.Purged || e.Removal.Path == ""
		if endedTable.Put(tx, key, old); e.Removal.Path != "" {
			trashTable.Put(tx, trashKey(e.Removal.Path, p.Write, write), trashed{Key: key, Sequence: p.Sequence, Written: p.Written})
		}
	}
}

// arriveEnded reports whether a version's removal has come before it, and if so
// puts it where that removal would have.
func arriveEnded(tx *db.Tx, key []byte, v version) bool {
	old, found := endedTable.Get(tx, key)
	if found && old.Purged {
		endedTable.Delete(tx, key)
	} else if found {
		endedTable.Put(tx, key, ended{Version: &v})
		use(tx, v.File, +1)
	}
	return found
}

// nextDue returns the first removal that this peer has known for the period, or that
// skips the trash.
func (t *Tree) nextDue(tx *db.Tx, period time.Duration) (key []byte, purges, found bool) {
	for key := range dueTable.Keys(tx, nil) {
		arrived := time.Duration(binary.BigEndian.Uint64(key))
		return key, arrived == 0, arrived == 0 || t.db.Uptime()-arrived >= period
	}
	return nil, false, false
}

// Due reports whether Release has anything to do.
func (t *Tree) Due(period time.Duration) (due bool, err error) {
	err = t.View(func(s Snapshot) error {
		_, _, due = t.nextDue(s.tx, period)
		return nil
	})
	return due, err
}

// Release forgets some of the versions whose time in the trash is over, and reports
// whether there may be more. It passes their blocks to free, in the same update.
func (t *Tree) Release(period time.Duration, free func(*db.Tx, []member.Position)) (more bool, err error) {
	release := func(tx *db.Tx) error {
		key, purges, found := t.nextDue(tx, period)
		if more = found; !found {
			return nil
		}
		dueTable.Delete(tx, key)
		p, entries, err := loadPage(tx, key[8:])
		var blocks []member.Position
		for _, e := range entries {
			if e.Kind == removalKind && (e.Removal.Path == "") == purges {
				for _, write := range e.Removal.Versions {
					trashTable.Delete(tx, trashKey(e.Removal.Path, p.Write, write))
					blocks = forget(tx, e.key(write), blocks)
				}
			}
		}
		free(tx, blocks)
		return err
	}
	err = t.settled(func(func()) error { return t.db.Update(release) })
	return more, err
}

// forget lets go of an ended version, and appends its blocks.
func forget(tx *db.Tx, key []byte, blocks []member.Position) []member.Position {
	switch old, found := endedTable.Get(tx, key); {
	case !found:
	case old.Version == nil:
		endedTable.Put(tx, key, ended{Purged: true}) // in case it still comes
	default:
		endedTable.Delete(tx, key)
		if file := old.Version.File; file != nil {
			use(tx, file, -1)
			for _, ref := range file.Manifest.Blocks {
				blocks = append(blocks, ref.ID.Position())
			}
		}
	}
	return blocks
}

// Trashed is a version in the trash, at the path that it had.
type Trashed struct {
	Node
	Removed time.Time // by the remover's clock
	By      Remover
}

// Remover is a write that removed something.
type Remover struct {
	sequence uint64
	write    block.WriteID
}

// After reports whether r saw the other write or, if neither saw the other, is the
// one that every peer takes for the later.
func (r Remover) After(other Remover) bool {
	return r.sequence > other.sequence || r.sequence == other.sequence && slices.Compare(r.write[:], other.write[:]) > 0
}

// Trash yields what is in the trash at and below a clean path, each folder before
// its contents.
func (s Snapshot) Trash(clean string) iter.Seq[Trashed] {
	prefixes := []string{clean + "\x00", clean + "/"}
	if clean == Root {
		prefixes = []string{Root}
	}
	return func(yield func(Trashed) bool) {
		for _, prefix := range prefixes {
			for key, row := range trashTable.Scan(s.tx, []byte(prefix)) {
				old, _ := endedTable.Get(s.tx, row.Key)
				if old.Version == nil || old.Purged {
					continue
				}
				end := len(key) - 2*len(block.WriteID{})
				item := Trashed{nodeOf(row.Key, *old.Version), time.Unix(row.Written, 0), Remover{row.Sequence, block.WriteID(key[end:])}}
				if item.Path, item.versions = string(key[:end-1]), []block.WriteID{item.Write}; !yield(item) {
					return
				}
			}
		}
	}
}
