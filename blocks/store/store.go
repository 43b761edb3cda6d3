// Package store keeps one peer's blocks on disk, each with the holds that are
// the reasons to keep it.
//
// A large block is a file, synced and renamed into place before its hold is
// recorded; a small one sits in the database, in the transaction of its hold.
// So a hold on disk always means that the bytes are there too.
package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"go.etcd.io/bbolt"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
)

const (
	formatVersion = 1
	// smallBlock is the largest block kept in the database, where many share a sync.
	smallBlock = 32 << 10
)

var (
	smallBucket     = []byte("small")     // block → its encoding
	holdsBucket     = []byte("holds")     // block, write, file
	writesBucket    = []byte("writes")    // write, block
	abandonedBucket = []byte("abandoned") // write
)

// Store is the blocks in one folder.
type Store struct {
	dir string
	db  *bbolt.DB
	// locks order changes to a block's file against changes to its holds.
	locks [256]sync.Mutex
}

// Open opens or creates the store in dir, and discards unfinished writes.
func Open(dir string) (*Store, error) {
	s := &Store{dir: dir}
	if err := errors.Join(os.RemoveAll(s.incoming()), os.MkdirAll(s.incoming(), 0o700)); err != nil {
		return nil, err
	}
	var err error
	s.db, err = db.Open(filepath.Join(dir, "holds.db"), formatVersion, smallBucket, holdsBucket, writesBucket, abandonedBucket)
	if err != nil {
		return nil, err
	}
	// bbolt syncs its file, but not the file's name.
	if err := errors.Join(disk.SyncDir(dir), disk.SyncDir(filepath.Dir(dir))); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close closes the store's database.
func (s *Store) Close() error { return s.db.Close() }

func (s *Store) incoming() string { return filepath.Join(s.dir, "incoming") }

func (s *Store) path(id block.ID) string {
	return filepath.Join(s.dir, fmt.Sprintf("%02x", id[0]), id.String())
}

func (s *Store) lock(id block.ID) (unlock func()) {
	s.locks[id[0]].Lock()
	return s.locks[id[0]].Unlock
}

// Encoded opens a block's encoding, which has not been verified.
func (s *Store) Encoded(ref block.Ref) (io.ReadCloser, error) {
	if ref.Size > smallBlock {
		f, err := os.Open(s.path(ref.ID))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, notHere(ref)
		}
		return f, err
	}
	var encoded []byte
	err := s.db.View(func(tx *bbolt.Tx) error {
		if encoded = bytes.Clone(tx.Bucket(smallBucket).Get(ref.ID[:])); encoded == nil {
			return notHere(ref)
		}
		return nil
	})
	return io.NopCloser(bytes.NewReader(encoded)), err
}

func notHere(ref block.Ref) error {
	return fault.Errorf(fault.NotFound, "block %s is not here", ref.ID)
}

// Read opens a block's plain bytes, which are verified as they are read.
func (s *Store) Read(ref block.Ref) (*Reader, error) {
	encoded, err := s.Encoded(ref)
	if err != nil {
		return nil, err
	}
	return &Reader{block.NewDecoder(encoded, ref), encoded}, nil
}

// Reader reads one stored block.
type Reader struct {
	*block.Decoder
	encoded io.Closer
}

// Close ends the read.
func (r *Reader) Close() {
	r.Release()
	_ = r.encoded.Close() // it was only read
}

// Has reports whether the block is stored, without reading it.
func (s *Store) Has(ref block.Ref) bool {
	encoded, err := s.Encoded(ref)
	return err == nil && encoded.Close() == nil
}

// Sound reports whether the block is stored and undamaged.
func (s *Store) Sound(ref block.Ref) bool {
	r, err := s.Read(ref)
	if err != nil {
		return false
	}
	defer r.Close()
	return r.Drain() == nil
}

// Hold durably adds a hold to a stored block. It fails if the block is gone.
func (s *Store) Hold(ref block.Ref, hold block.Hold) error {
	defer s.lock(ref.ID)()
	if ref.Size > smallBlock && !s.Has(ref) {
		return notHere(ref)
	}
	return s.db.Batch(func(tx *bbolt.Tx) error {
		if ref.Size <= smallBlock && tx.Bucket(smallBucket).Get(ref.ID[:]) == nil {
			return notHere(ref)
		}
		return addHold(tx, ref.ID, hold)
	})
}

func addHold(tx *bbolt.Tx, id block.ID, hold block.Hold) error {
	if db.HasPrefix(tx.Bucket(abandonedBucket), hold.Write[:]) {
		return fault.Errorf(fault.Cancelled, "the write was abandoned")
	}
	return errors.Join(
		tx.Bucket(holdsBucket).Put(binary.BigEndian.AppendUint32(slices.Concat(id[:], hold.Write[:]), hold.File), nil),
		tx.Bucket(writesBucket).Put(slices.Concat(hold.Write[:], id[:]), nil))
}

// Holds returns the holds on a block.
func (s *Store) Holds(id block.ID) (holds []block.Hold, err error) {
	err = s.db.View(func(tx *bbolt.Tx) error {
		for key := range db.Scan(tx.Bucket(holdsBucket), id[:]) {
			write := block.WriteID(key[len(id):])
			holds = append(holds, block.Hold{Write: write, File: binary.BigEndian.Uint32(key[len(id)+len(write):])})
		}
		return nil
	})
	return holds, err
}
