package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/dht/db"
)

// Pending receives a block's encoding. The caller verifies it, and then calls
// Commit or Discard.
type Pending struct {
	store *Store
	ref   block.Ref
	small []byte
	file  *os.File
}

// Create starts storing a block, to replace any copy that is here.
func (s *Store) Create(ref block.Ref) (p *Pending, err error) {
	p = &Pending{store: s, ref: ref}
	if ref.Size > smallBlock {
		if p.file, err = os.CreateTemp(s.incoming(), ""); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Pending) Write(encoded []byte) (int, error) {
	if p.file != nil {
		return p.file.Write(encoded)
	}
	p.small = append(p.small, encoded...)
	return len(encoded), nil
}

// Discard drops what was written.
func (p *Pending) Discard() {
	if p.file != nil {
		_, _ = p.file.Close(), os.Remove(p.file.Name()) // Open clears what this leaves
	}
}

// Commit makes the block and its hold durable.
func (p *Pending) Commit(hold block.Hold) error {
	s, id := p.store, p.ref.ID
	if p.file == nil {
		return s.db.Batch(func(tx *bbolt.Tx) error {
			return errors.Join(addHold(tx, id, hold), tx.Bucket(smallBucket).Put(id[:], p.small))
		})
	}
	err := disk.Finish(p.file)
	defer s.lock(id)()
	if err == nil {
		err = s.install(p.file.Name(), id)
	}
	if err == nil {
		err = s.db.Batch(func(tx *bbolt.Tx) error { return addHold(tx, id, hold) })
	}
	if err != nil {
		p.Discard()
		return errors.Join(err, s.removeIfUnheld(id))
	}
	return nil
}

func (s *Store) install(finished string, id block.ID) error {
	path := s.path(id)
	err := os.Mkdir(filepath.Dir(path), 0o700)
	if err == nil {
		err = disk.SyncDir(s.dir)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return disk.Rename(finished, path)
}

// removeIfUnheld needs the block's lock.
func (s *Store) removeIfUnheld(id block.ID) error {
	return s.db.View(func(tx *bbolt.Tx) error {
		if db.HasPrefix(tx.Bucket(holdsBucket), id[:]) {
			return nil
		}
		if err := os.Remove(s.path(id)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}
