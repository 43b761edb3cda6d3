package names

import (
	"cmp"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/wire"
)

const (
	// pageBytes is where a write's entries are cut into another record.
	pageBytes     = 256 << 10
	entriesPerCut = 2048
	pagesInMemory = 16
)

var stagedTable = db.Table[[]byte]("ns") // by write and page number

// cut turns the draft's entries into pages.
func (d *Draft) cut() error {
	var entries []cbor.RawMessage
	size := 0
	for i, entry := range d.Entries {
		encoded := wire.Encode(entry)
		if len(encoded) > ledger.MaxBody-2*pageBytes {
			return fault.Errorf(fault.Invalid, "%s has too many blocks for one file; store it in parts", entry.Name)
		}
		if entries, size = append(entries, encoded), size+len(encoded); size >= pageBytes || i == len(d.Entries)-1 {
			d.pages, entries, size = append(d.pages, wire.Encode(entries)), nil, 0
		}
	}
	d.Entries = nil
	return nil
}

// stage moves the pages to the disk, once they are many.
func (d *Draft) stage() error {
	if len(d.pages) < pagesInMemory {
		return nil
	}
	err := d.tree.db.Update(func(tx *db.Tx) error {
		for i, entries := range d.pages {
			stagedTable.Put(tx, pageKey(d.Write, d.staged+uint32(i)), entries)
		}
		return nil
	})
	if err == nil {
		d.staged, d.pages = d.staged+uint32(len(d.pages)), nil
	}
	return err
}

// Records passes the draft to emit as unsigned ledger records. An empty draft has none.
func (d *Draft) Records(now time.Time, emit func(ledger.Record) error) error {
	if err := d.cut(); err != nil {
		return err
	}
	p := page{Write: d.Write, Count: d.staged + uint32(len(d.pages)), Written: now.Unix()}
	for ; p.Number < p.Count; p.Number++ {
		err := d.tree.db.View(func(tx *db.Tx) error {
			if p.Number == 0 {
				// One more, so as to win over a change that was drafted earlier and commits later.
				p.Sequence = cmp.Or(d.Sequence, Snapshot{tx}.NextSequence()+1)
			}
			if p.Number < d.staged {
				p.Entries, _ = stagedTable.Get(tx, pageKey(d.Write, p.Number))
			} else {
				p.Entries = d.pages[p.Number-d.staged]
			}
			return nil
		})
		if err == nil {
			err = emit(ledger.Record{Kind: ledger.Names, Body: wire.Encode(p)})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Discard frees what the draft has put on the disk.
func (d *Draft) Discard() {
	if d.staged > 0 {
		_ = d.tree.dropStaged(d.Write[:]) // else the next start does it
	}
}

func (t *Tree) dropStaged(prefix []byte) error {
	return t.db.Update(func(tx *db.Tx) error {
		stagedTable.Clear(tx, prefix)
		return nil
	})
}
