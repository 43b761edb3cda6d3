// Package db opens the bbolt databases in a peer's home, all in one way.
package db

import (
	"bytes"
	"fmt"
	"iter"
	"strconv"
	"time"

	"go.etcd.io/bbolt"

	"github.com/shoalmr/shoal/dht/wire"
)

// Open opens or creates a database with the given buckets, and refuses one
// that was written in another format version.
func Open(path string, version int, buckets ...[]byte) (*bbolt.DB, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, FreelistType: bbolt.FreelistMapType})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	db.MaxBatchDelay = time.Millisecond // writers that come together share a sync
	err = db.Update(func(tx *bbolt.Tx) error {
		meta, err := tx.CreateBucketIfNotExists([]byte("meta"))
		if err != nil {
			return err
		}
		key := []byte("version")
		if stored := meta.Get(key); stored != nil {
			got, _ := strconv.Atoi(string(stored)) // garbage reads as version 0
			return wire.CheckVersion(path, got, version)
		}
		for _, name := range buckets {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return meta.Put(key, []byte(strconv.Itoa(version)))
	})
	if err != nil {
		_ = db.Close()
		return nil, err
	}
	return db, nil
}

// Scan yields, in order, the keys that start with prefix and their values.
// They are valid only during the transaction.
func Scan(bucket *bbolt.Bucket, prefix []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func([]byte, []byte) bool) {
		cursor := bucket.Cursor()
		for k, v := cursor.Seek(prefix); k != nil && bytes.HasPrefix(k, prefix); k, v = cursor.Next() {
			if !yield(k, v) {
				return
			}
		}
	}
}

// HasPrefix reports whether any key starts with prefix.
func HasPrefix(bucket *bbolt.Bucket, prefix []byte) bool {
	k, _ := bucket.Cursor().Seek(prefix)
	return k != nil && bytes.HasPrefix(k, prefix)
}
