package names

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/wire"
)

var (
	pageTable     = db.Table[ledger.ID]("np") // by write and page number
	writeTable    = db.Table[progress]("nw")  // by write
	readyTable    = db.Table[struct{}]("nr")  // writes that are all here, but not all applied
	sequenceTable = db.Table[uint64]("nq")    // the highest so far
	versionTable  = db.Table[version]("nv")   // by parent, name and write
)

// page is the body of a name record. A write shows once all its pages are here.
type page struct {
	_             struct{} `cbor:",toarray"`
	Write         block.WriteID
	Number, Count uint32
	// Sequence is above that of every write that its writer knew of.
	Sequence uint64
	Written  int64
	Entries  []byte // the encoding of a []Entry
}

// progress counts a write's pages.
type progress struct {
	_                    struct{} `cbor:",toarray"`
	Count, Here, Applied uint32
}

func pageKey(write block.WriteID, number uint32) []byte {
	return binary.BigEndian.AppendUint32(write[:], number)
}

// Tree is the files that one peer's ledger knows.
type Tree struct {
	db *db.DB
	// A write is applied a page at a time, so that its size does not matter. turn
	// keeps readers out meanwhile, and behind says that there is one to apply.
	turn    chan struct{}
	behind  atomic.Bool
	changed chan struct{}
}

// Open makes the ledger accept and index name records from those who may write.
func Open(l *ledger.Ledger, mayWrite func(peer.ID) error) (*Tree, error) {
	t := &Tree{db: l.DB(), turn: make(chan struct{}, 1), changed: make(chan struct{}, 1)}
	t.behind.Store(true)
	l.Register(ledger.Names, ledger.Rules{Index: t.index, Check: func(r ledger.Record) error {
		if err := mayWrite(r.Author); err != nil {
			return err
		}
		p, entries, err := readPage(r)
		if err != nil || r.Subject != "" || p.Number >= p.Count || slices.ContainsFunc(entries, func(e Entry) bool { return !e.valid() }) {
			return fault.Errorf(fault.Invalid, "malformed name record")
		}
		return nil
	}})
	return t, t.dropStaged(nil)
}

func readPage(r ledger.Record) (p page, entries []Entry, err error) {
	if p, err = wire.Decode[page](r.Body); err == nil {
		entries, err = wire.Decode[[]Entry](p.Entries)
	}
	return p, entries, err
}

func loadPage(tx *db.Tx, key []byte) (page, []Entry, error) {
	id, _ := pageTable.Get(tx, key)
	r, _ := ledger.Get(tx, id)
	p, entries, err := readPage(r)
	if err != nil {
		err = fmt.Errorf("ledger record %x: %w", id, err)
	}
	return p, entries, err
}

// Changed receives when a write has arrived. It is for one listener.
func (t *Tree) Changed() <-chan struct{} { return t.changed }

func (t *Tree) index(tx *db.Tx, id ledger.ID, r ledger.Record) error {
	p, err := wire.Decode[page](r.Body)
	if err != nil {
		return err
	}
	write, known := writeTable.Get(tx, p.Write[:])
	if known && write.Count != p.Count || pageTable.Has(tx, pageKey(p.Write, p.Number)) {
		return nil // no writer makes such a page
	}
	pageTable.Put(tx, pageKey(p.Write, p.Number), id)
	write.Count, write.Here = p.Count, write.Here+1
	writeTable.Put(tx, p.Write[:], write)
	if highest, _ := sequenceTable.Get(tx, nil); p.Sequence > highest {
		sequenceTable.Put(tx, nil, p.Sequence)
	}
	if write.Here == write.Count {
		readyTable.Put(tx, p.Write[:], struct{}{})
		t.behind.Store(true)
		tx.OnCommit(func() {
			select {
			case t.changed <- struct{}{}:
			default:
			}
		})
	}
	return nil
}

// settled calls fn once every write that is all here has been applied, and keeps it
// so until fn returns or calls done.
func (t *Tree) settled(fn func(done func()) error) error {
	t.turn <- struct{}{}
	held := true
	done := func() {
		if held {
			held = false
			<-t.turn
		}
	}
	defer done()
	for t.behind.Load() {
		if err := t.db.Update(t.applyNext); err != nil {
			return err
		}
	}
	return fn(done)
}

// applyNext applies the pages that come next, up to about the size of one.
func (t *Tree) applyNext(tx *db.Tx) error {
	size := 0
	for key := range readyTable.Keys(tx, nil) {
		write, _ := writeTable.Get(tx, key)
		for ; write.Applied < write.Count && size < pageBytes; write.Applied++ {
			p, entries, err := loadPage(tx, pageKey(block.WriteID(key), write.Applied))
			if err != nil {
				return err
			}
			t.apply(tx, p, entries)
			size += len(p.Entries)
		}
		if writeTable.Put(tx, key, write); write.Applied < write.Count {
			return nil
		}
		readyTable.Delete(tx, key)
	}
	tx.OnCommit(func() { t.behind.Store(false) })
	return nil
}

// apply gives the same index in whatever order writes come.
func (t *Tree) apply(tx *db.Tx, p page, entries []Entry) {
	var trashes, purges bool
	for _, e := range entries {
		if e.Kind == removalKind {
			end(tx, p, e)
			trashes, purges = trashes || e.Removal.Path != "", purges || e.Removal.Path == ""
			continue
		}
		key, v := e.key(p.Write), version{Kind: e.Kind, File: e.File, Sequence: p.Sequence, Written: p.Written}
		if arriveEnded(tx, key, v) {
			haunt(tx, key, v)
		} else {
			addRow(tx, key, v)
			use(tx, v.File, +1)
		}
	}
	if trashes {
		dueTable.Put(tx, dueKey(max(t.db.Uptime(), 1), p), struct{}{})
	}
	if purges {
		dueTable.Put(tx, dueKey(0, p), struct{}{})
	}
}

// CatchUp applies the writes that have arrived. Every read does so too.
func (t *Tree) CatchUp() error { return t.settled(func(func()) error { return nil }) }

// Committed reports whether all of a write's names have reached this peer.
func (t *Tree) Committed(id block.WriteID) (committed bool, err error) {
	err = t.View(func(s Snapshot) error {
		write, known := writeTable.Get(s.tx, id[:])
		committed = known && write.Applied == write.Count
		return nil
	})
	return committed, err
}
