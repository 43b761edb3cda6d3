package db

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"

	"github.com/cockroachdb/pebble/v2"

	"github.com/shoalmr/shoal/dht/wire"
)

// Tx is a view or an update, for one goroutine. A read that fails finds nothing,
// and fails the whole transaction.
type Tx struct {
	reader   pebble.Reader
	batch    *pebble.Batch // nil in a view
	spare    *pebble.Iterator
	onCommit []func()
	err      error
}

func (tx *Tx) run(fn func(*Tx) error) (err error) {
	defer func() {
		if tx.spare != nil {
			tx.fail(tx.spare.Close())
		}
		err = cmp.Or(tx.err, err)
	}()
	return fn(tx)
}

func (tx *Tx) fail(err error) {
	if err != nil && tx.err == nil {
		tx.err = fmt.Errorf("the peer's index: %w", err)
	}
}

// Err returns the first failure to read, for a caller that acts before the
// transaction ends.
func (tx *Tx) Err() error { return tx.err }

// OnCommit calls fn once the update shows, and before the next one begins.
func (tx *Tx) OnCommit(fn func()) { tx.onCommit = append(tx.onCommit, fn) }

// scan yields the rows from one key up to another, each valid until the next.
func (tx *Tx) scan(from, to []byte, yield func(key, value []byte) bool) {
	rows, bounds := tx.spare, &pebble.IterOptions{LowerBound: from, UpperBound: to}
	if tx.spare = nil; rows != nil {
		rows.SetOptions(bounds)
	} else {
		var err error
		if rows, err = tx.reader.NewIter(bounds); err != nil {
			tx.fail(err)
			return
		}
	}
	defer func() {
		if tx.fail(rows.Error()); tx.spare == nil {
			tx.spare = rows
		} else {
			tx.fail(rows.Close())
		}
	}()
	for more := rows.First(); more && yield(rows.Key(), rows.Value()); {
		more = rows.Next()
	}
}

// Table maps keys to values of one type. Its name, of two letters, starts its
// keys on disk; the first letter is its package's.
type Table[V any] string

func (t Table[V]) key(key []byte) []byte {
	return append(append(make([]byte, 0, len(t)+len(key)), t...), key...)
}

// end returns the first key after all those with a prefix.
func (t Table[V]) end(prefix []byte) []byte {
	end := t.key(prefix)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}

func (t Table[V]) read(tx *Tx, key []byte, use func([]byte) error) bool {
	data, closer, err := tx.reader.Get(t.key(key))
	if err == nil {
		err = errors.Join(use(data), closer.Close())
	}
	if !errors.Is(err, pebble.ErrNotFound) {
		tx.fail(err)
	}
	return err == nil
}

// Get returns a key's value.
func (t Table[V]) Get(tx *Tx, key []byte) (value V, found bool) {
	found = t.read(tx, key, func(data []byte) (err error) {
		value, err = wire.Decode[V](data)
		return err
	})
	return value, found
}

// Has reports whether a key has a value.
func (t Table[V]) Has(tx *Tx, key []byte) bool {
	return t.read(tx, key, func([]byte) error { return nil })
}

// Put sets a key's value.
func (t Table[V]) Put(tx *Tx, key []byte, value V) {
	tx.fail(tx.batch.Set(t.key(key), wire.Encode(value), nil))
}

// Delete removes a key, if it is there.
func (t Table[V]) Delete(tx *Tx, key []byte) { tx.fail(tx.batch.Delete(t.key(key), nil)) }

// Scan yields, in order, the keys that start with prefix and their values.
func (t Table[V]) Scan(tx *Tx, prefix []byte) iter.Seq2[[]byte, V] {
	return t.rows(tx, t.key(prefix), t.end(prefix))
}

// From is Scan for the keys from first on.
func (t Table[V]) From(tx *Tx, first []byte) iter.Seq2[[]byte, V] {
	return t.rows(tx, t.key(first), t.end(nil))
}

func (t Table[V]) rows(tx *Tx, from, to []byte) iter.Seq2[[]byte, V] {
	return func(yield func([]byte, V) bool) {
		tx.scan(from, to, func(key, data []byte) bool {
			value, err := wire.Decode[V](data)
			tx.fail(err)
			return err == nil && yield(bytes.Clone(key[len(t):]), value)
		})
	}
}

// Keys is Scan without the values.
func (t Table[V]) Keys(tx *Tx, prefix []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		tx.scan(t.key(prefix), t.end(prefix), func(key, _ []byte) bool { return yield(bytes.Clone(key[len(t):])) })
	}
}

// Clear removes the keys that start with prefix.
func (t Table[V]) Clear(tx *Tx, prefix []byte) {
	for key := range t.Keys(tx, prefix) {
		t.Delete(tx, key)
	}
}
