package store

import (
	"bytes"
	"errors"
	"io"
	"io/fs"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
)

// readWhole is the length up to which a block is read with one system call.
const readWhole = 64 << 10

var scrubTable = db.Table[member.Position]("sc")

// Encoded is a block's encoding, which has not been verified.
type Encoded struct {
	io.Reader
	entry entry
	file  io.Closer
}

// Close ends the read.
func (e Encoded) Close() { _ = e.file.Close() } // it was only read

// Encoded opens a block, even one that is known to be damaged.
func (s *Store) Encoded(ref block.Ref) (Encoded, error) {
	at := ref.ID.Position()
	for missing := (packID{}); ; {
		var e entry
		err := s.config.DB.View(func(tx *db.Tx) error {
			if e, _ = blockTable.Get(tx, at[:]); e.Ref != ref || e.Pack == missing {
				return fault.Errorf(fault.NotFound, "block %s is not here", ref.ID)
			}
			return nil
		})
		if err != nil {
			return Encoded{}, err
		}
		encoded, err := s.open(e)
		if !errors.Is(err, fs.ErrNotExist) {
			return encoded, err
		}
		missing = e.Pack // Tidy may just have moved the block
	}
}

func (s *Store) open(e entry) (Encoded, error) {
	f, err := s.config.FS.Open(s.path(e.Pack))
	if err != nil {
		return Encoded{}, err
	}
	encoded := Encoded{io.NewSectionReader(f, e.Offset, e.Length), e, f}
	if e.Length <= readWhole {
		whole := make([]byte, e.Length)
		if readAt(f, whole, e.Offset) == nil { // else reading it again will tell
			encoded.Reader = bytes.NewReader(whole)
		}
	}
	return encoded, nil
}

// Reader reads one block's plain bytes, which are verified as they are read.
type Reader struct {
	store   *Store
	decoder *block.Decoder
	encoded Encoded
}

// Read opens a block.
func (s *Store) Read(ref block.Ref) (*Reader, error) {
	encoded, err := s.Encoded(ref)
	if err != nil {
		return nil, err
	}
	return &Reader{s, block.NewDecoder(encoded, ref), encoded}, nil
}

func (r *Reader) Read(p []byte) (int, error) {
	n, err := r.decoder.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.store.judge(r.encoded.entry, err)
	}
	return n, err
}

// Close ends the read.
func (r *Reader) Close() {
	r.decoder.Release()
	r.encoded.Close()
}

// Copy writes a block's encoding to w, which must not fail. If the block turns out
// to be damaged, so is what was written.
func (s *Store) Copy(w io.Writer, ref block.Ref) error { return s.check(w, ref, block.NewDecoder) }

// Verify hashes a block, and notes whether it is damaged.
func (s *Store) Verify(ref block.Ref) error { return s.check(io.Discard, ref, block.NewHashingDecoder) }

func (s *Store) check(w io.Writer, ref block.Ref, decode func(io.Reader, block.Ref) *block.Decoder) error {
	encoded, err := s.Encoded(ref)
	if err != nil {
		return err
	}
	defer encoded.Close()
	decoder := decode(io.TeeReader(encoded, w), ref)
	defer decoder.Release()
	err = decoder.Drain()
	s.judge(encoded.entry, err)
	return err
}

// judge records what a read has shown. A damaged copy stays until a sound one
// replaces it, as the fault may pass.
func (s *Store) judge(read entry, failure error) {
	if read.Damaged == (failure != nil) {
		return
	}
	at := read.Ref.ID.Position()
	_ = s.update(func(l lookup) { // if this fails, the next read finds the same
		if e, found := blockTable.Get(l.tx, at[:]); found && e.Pack == read.Pack {
			e.Damaged = failure != nil
			blockTable.Put(l.tx, at[:], e)
		}
	})
	s.config.Damaged(at, failure)
}

// Scrubbed returns how far the scrub has come.
func (s *Store) Scrubbed() (upTo member.Position, err error) {
	err = s.view(func(l lookup) { upTo, _ = scrubTable.Get(l.tx, nil) })
	return upTo, err
}

// SetScrubbed keeps the scrub's place for the next start.
func (s *Store) SetScrubbed(upTo member.Position) error {
	return s.update(func(l lookup) { scrubTable.Put(l.tx, nil, upTo) })
}
