package names

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"
	"go.etcd.io/bbolt"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/wire"
)

var (
	pagesBucket    = []byte("names/pages")    // write, page number → record ID
	versionsBucket = []byte("names/versions") // parent, name, write → version
	removedBucket  = []byte("names/removed")  // parent, name, write
)

// page is the body of a name record. A write shows once all its pages are here.
type page struct {
	Write         block.WriteID
	Number, Count uint32
	Written       int64
	Entries       []Entry
}

// Tree is the files that one peer's ledger knows.
type Tree struct{ ledger *ledger.Ledger }

// Open makes the ledger accept and index name records from those who may write.
func Open(l *ledger.Ledger, mayWrite func(peer.ID) error) (*Tree, error) {
	check := func(r ledger.Record) error {
		if err := mayWrite(r.Author); err != nil {
			return err
		}
		p, err := wire.Decode[page](r.Body)
		if err != nil || r.Subject != "" || p.Number >= p.Count || slices.ContainsFunc(p.Entries, func(e Entry) bool { return !e.valid() }) {
			return fault.Errorf(fault.Invalid, "malformed name record")
		}
		return nil
	}
	return &Tree{l}, l.Register(ledger.Names, ledger.Rules{Check: check, Index: index}, pagesBucket, versionsBucket, removedBucket)
}

// Committed reports whether any of a write's names have reached this peer.
func (t *Tree) Committed(write block.WriteID) (committed bool, err error) {
	err = t.ledger.View(func(tx *bbolt.Tx) error {
		committed = db.HasPrefix(tx.Bucket(pagesBucket), write[:])
		return nil
	})
	return committed, err
}

func index(tx *bbolt.Tx, r ledger.Record) error {
	p, err := wire.Decode[page](r.Body)
	if err != nil {
		return err
	}
	pages, id := tx.Bucket(pagesBucket), r.ID()
	if err := pages.Put(binary.BigEndian.AppendUint32(p.Write[:], p.Number), id[:]); err != nil {
		return err
	}
	var ids []ledger.ID
	for _, id := range db.Scan(pages, p.Write[:]) {
		ids = append(ids, ledger.ID(id))
	}
	if len(ids) != int(p.Count) {
		return nil
	}
	for _, id := range ids {
		if r, err = ledger.Get(tx, id); err != nil {
			return err
		}
		if p, err = wire.Decode[page](r.Body); err != nil {
			return err
		}
		for _, entry := range p.Entries {
			if err := apply(tx, version{Entry: entry, Write: p.Write, Written: p.Written}); err != nil {
				return err
			}
		}
	}
	return nil
}

// apply keeps removed folders in the index, as a concurrent write may yet put
// something in them.
func apply(tx *bbolt.Tx, v version) error {
	versions, removed := tx.Bucket(versionsBucket), tx.Bucket(removedBucket)
	if v.Entry.Kind != removalKind {
		key := v.Entry.key(v.Write)
		if v.Entry.Kind == fileKind && db.HasPrefix(removed, key) {
			return nil
		}
		return versions.Put(key, wire.Encode(v))
	}
	for _, write := range v.Entry.Removes {
		key := v.Entry.key(write)
		err := removed.Put(key, nil)
		if old, missing := wire.Decode[version](versions.Get(key)); missing == nil && old.Entry.Kind == fileKind {
			err = errors.Join(err, versions.Delete(key))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sortEntries puts entries in the index's order, in which bbolt takes a large
// transaction in linear time.
func sortEntries(entries []Entry) {
	slices.SortStableFunc(entries, func(a, b Entry) int {
		if order := bytes.Compare(a.Parent[:], b.Parent[:]); order != 0 {
			return order
		}
		return bytes.Compare([]byte(a.Name), []byte(b.Name))
	})
}
