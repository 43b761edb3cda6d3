package ledger

import (
	"bytes"
	"cmp"
	"sync"

	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
)

var (
	recordTable = db.Table[Record]("lr") // by ID
	latestTable = db.Table[ID]("ll")     // by slot
	sumTable    = db.Table[Sum]("ls")    // by sumKey
)

// Rules are what the owner of a kind of record decides about it.
type Rules struct {
	// Check refuses a record whose body is malformed or whose author may not
	// write it. The signature has been verified.
	Check func(Record) error
	// Index, if set, sees each new record in the update that stores it.
	Index func(*db.Tx, ID, Record) error
}

// Ledger is one peer's copy of the records.
type Ledger struct {
	db *db.DB

	mu    sync.RWMutex
	rules map[Kind]Rules
}

// New returns the ledger that is kept in a database.
func New(database *db.DB) *Ledger { return &Ledger{db: database, rules: map[Kind]Rules{}} }

// DB returns the database, in which the owners of records keep their indexes.
func (l *Ledger) DB() *db.DB { return l.db }

// Register makes the ledger accept a kind of record.
func (l *Ledger) Register(kind Kind, rules Rules) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rules[kind] = rules
}

// Add verifies records and syncs the sound ones to disk. Its error is a failure
// to store them or, failing that, the reason why one was refused.
func (l *Ledger) Add(records ...Record) error {
	type accepted struct {
		Record
		id    ID
		index func(*db.Tx, ID, Record) error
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
	err := l.db.Update(func(tx *db.Tx) error {
		for _, r := range news {
			if store(tx, r.id, r.Record) && r.index != nil {
				if err := r.index(tx, r.id, r.Record); err != nil {
					return err
				}
			}
		}
		return nil
	})
	// A record that was here already may be one that another caller has yet to sync.
	return cmp.Or(err, l.db.Sync(), refused)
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
	_ = l.db.View(func(tx *db.Tx) error { // a closed ledger has nothing
		found = recordTable.Has(tx, id[:])
		return nil
	})
	return found
}

// store puts a record in, unless it or a later revision is there.
func store(tx *db.Tx, id ID, r Record) bool {
	if recordTable.Has(tx, id[:]) || r.Subject != "" && !supersede(tx, id, r) {
		return false
	}
	recordTable.Put(tx, id[:], r)
	count(tx, id, +1)
	return true
}

// supersede gives r its subject's slot and drops the record that had it, unless
// that one is newer.
func supersede(tx *db.Tx, id ID, r Record) bool {
	if oldID, taken := latestTable.Get(tx, r.slot()); taken {
		old, _ := Get(tx, oldID)
		if cmp.Or(cmp.Compare(old.Revision, r.Revision), bytes.Compare(oldID[:], id[:])) > 0 {
			return false
		}
		recordTable.Delete(tx, oldID[:])
		count(tx, oldID, -1)
	}
	latestTable.Put(tx, r.slot(), id)
	return true
}

// Get returns a stored record.
func Get(tx *db.Tx, id ID) (Record, bool) { return recordTable.Get(tx, id[:]) }

// About returns each author's newest record on a subject or, if the subject is
// empty, on every subject.
func (l *Ledger) About(kind Kind, subject string) (records []Record, err error) {
	prefix := []byte{byte(kind)}
	if subject != "" {
		prefix = subjectPrefix(kind, subject)
	}
	err = l.db.View(func(tx *db.Tx) error {
		for _, id := range latestTable.Scan(tx, prefix) {
			r, _ := Get(tx, id)
			records = append(records, r)
		}
		return nil
	})
	return records, err
}

// Latest returns the record that has r's kind, author and subject.
func (l *Ledger) Latest(r Record) (latest Record, found bool, err error) {
	err = l.db.View(func(tx *db.Tx) error {
		id, _ := latestTable.Get(tx, r.slot())
		latest, found = Get(tx, id)
		return nil
	})
	return latest, found, err
}
