package ledger

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.etcd.io/bbolt"

	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/wire"
)

var (
	recordsBucket = []byte("records") // ID → Record
	latestBucket  = []byte("latest")  // slot → ID
	sumsBucket    = []byte("sums")    // prefix of IDs → Sum
)

// Rules are what the owner of a kind of record decides about it.
type Rules struct {
	// Check refuses a record whose body is malformed or whose author may not
	// write it. The signature has been verified.
	Check func(Record) error
	// Index, if set, sees each new record in the transaction that stores it.
	// It may run more than once for a record, as transactions are retried.
	Index func(*bbolt.Tx, Record) error
}

// Ledger is one peer's copy of the records.
type Ledger struct {
	db *bbolt.DB

	mu    sync.RWMutex
	rules map[Kind]Rules
}

// Open opens or creates the ledger at path.
func Open(path string) (*Ledger, error) {
	database, err := db.Open(path, formatVersion, recordsBucket, latestBucket, sumsBucket)
	if err != nil {
		return nil, err
	}
	return &Ledger{db: database, rules: map[Kind]Rules{}}, nil
}

// Close closes the ledger's file.
func (l *Ledger) Close() error { return l.db.Close() }

// Register makes the ledger accept a kind of record, and creates the buckets
// that its index needs.
func (l *Ledger) Register(kind Kind, rules Rules, buckets ...[]byte) error {
	l.mu.Lock()
	l.rules[kind] = rules
	l.mu.Unlock()
	return l.db.Update(func(tx *bbolt.Tx) error {
		for _, name := range buckets {
			if _, err := tx.CreateBucketIfNotExists(name); err != nil {
				return err
			}
		}
		return nil
	})
}

// View lets the owner of an index read it.
func (l *Ledger) View(fn func(*bbolt.Tx) error) error { return l.db.View(fn) }

// Add verifies records and syncs the sound ones to disk. Its error names those
// that it refused.
func (l *Ledger) Add(records ...Record) error {
	type accepted struct {
		Record
		id    ID
		index func(*bbolt.Tx, Record) error
	}
	var news []accepted
	var refused error
	for _, r := range records {
		id := r.ID()
		if l.has(id) {
			continue
		}
		rules, err := l.check(r)
		if err != nil {
			refused = cmp.Or(refused, err)
			continue
		}
		news = append(news, accepted{r, id, rules.Index})
	}
	if len(news) == 0 {
		return refused
	}
	return errors.Join(refused, l.db.Batch(func(tx *bbolt.Tx) error {
		for _, r := range news {
			stored, err := store(tx, r.id, r.Record)
			if err == nil && stored && r.index != nil {
				err = r.index(tx, r.Record)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}))
}

func (l *Ledger) check(r Record) (Rules, error) {
	l.mu.RLock()
	rules, known := l.rules[r.Kind]
	l.mu.RUnlock()
	if !known {
		return rules, fault.Errorf(fault.Invalid, "this peer keeps no ledger records of kind %d", r.Kind)
	}
	if err := r.verify(); err != nil {
		return rules, fault.Errorf(fault.Invalid, "%v", err)
	}
	return rules, rules.Check(r)
}

func (l *Ledger) has(id ID) (found bool) {
	_ = l.db.View(func(tx *bbolt.Tx) error { // a closed ledger has nothing
		found = tx.Bucket(recordsBucket).Get(id[:]) != nil
		return nil
	})
	return found
}

// store puts a record in, unless it or a later revision is there.
func store(tx *bbolt.Tx, id ID, r Record) (bool, error) {
	records := tx.Bucket(recordsBucket)
	if records.Get(id[:]) != nil {
		return false, nil
	}
	if r.Subject != "" {
		if newest, err := supersede(tx, id, r); !newest || err != nil {
			return false, err
		}
	}
	return true, errors.Join(records.Put(id[:], wire.Encode(r)), count(tx, id, +1))
}

// supersede gives r its subject's slot and drops the record that had it, unless
// that one is newer.
func supersede(tx *bbolt.Tx, id ID, r Record) (bool, error) {
	latest := tx.Bucket(latestBucket)
	if holder := latest.Get(r.slot()); holder != nil {
		oldID := ID(holder)
		old, err := Get(tx, oldID)
		if err != nil || cmp.Or(cmp.Compare(old.Revision, r.Revision), bytes.Compare(oldID[:], id[:])) > 0 {
			return false, err
		}
		if err := errors.Join(tx.Bucket(recordsBucket).Delete(oldID[:]), count(tx, oldID, -1)); err != nil {
			return false, err
		}
	}
	return true, latest.Put(r.slot(), slices.Clone(id[:]))
}

// Get returns a stored record.
func Get(tx *bbolt.Tx, id ID) (Record, error) {
	data := tx.Bucket(recordsBucket).Get(id[:])
	if data == nil {
		return Record{}, fault.Errorf(fault.NotFound, "the ledger has no record %x", id)
	}
	r, err := wire.Decode[Record](data)
	if err != nil {
		return Record{}, fmt.Errorf("ledger record %x: %w", id, err)
	}
	return r, nil
}

// About returns each author's newest record on a subject or, if the subject is
// empty, on every subject.
func (l *Ledger) About(kind Kind, subject string) (records []Record, err error) {
	prefix := []byte{byte(kind)}
	if subject != "" {
		prefix = subjectPrefix(kind, subject)
	}
	err = l.db.View(func(tx *bbolt.Tx) error {
		for _, id := range db.Scan(tx.Bucket(latestBucket), prefix) {
			r, err := Get(tx, ID(id))
			if err != nil {
				return err
			}
			records = append(records, r)
		}
		return nil
	})
	return records, err
}
