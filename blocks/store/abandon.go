package store

import (
	"errors"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/db"
)

// Abandon ends the holds of a write that will never be committed, frees the
// blocks that nothing else holds, and refuses any that come for it later.
func (s *Store) Abandon(write block.WriteID) error {
	var released []block.ID
	err := s.db.Update(func(tx *bbolt.Tx) error {
		keys, err := deletePrefix(tx.Bucket(writesBucket), write[:])
		for _, key := range keys {
			id := block.ID(key[len(write):])
			released = append(released, id)
			err = errors.Join(err, release(tx, id, write))
		}
		return errors.Join(err, tx.Bucket(abandonedBucket).Put(write[:], nil))
	})
	if err != nil {
		return err
	}
	for _, id := range released {
		unlock := s.lock(id)
		err = errors.Join(err, s.removeIfUnheld(id))
		unlock()
	}
	return err
}

func release(tx *bbolt.Tx, id block.ID, write block.WriteID) error {
	holds := tx.Bucket(holdsBucket)
	if _, err := deletePrefix(holds, slices.Concat(id[:], write[:])); err != nil || db.HasPrefix(holds, id[:]) {
		return err
	}
	return tx.Bucket(smallBucket).Delete(id[:])
}

func deletePrefix(bucket *bbolt.Bucket, prefix []byte) (keys [][]byte, err error) {
	for key := range db.Scan(bucket, prefix) {
		keys = append(keys, slices.Clone(key))
	}
	for _, key := range keys {
		err = errors.Join(err, bucket.Delete(key))
	}
	return keys, err
}
