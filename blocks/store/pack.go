package store

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/wire"
)

// A pack is its blocks' encodings, the CBOR list of its items, that list's length
// and CRC-32, both 32-bit little-endian, and the magic and a version byte.
const (
	packMagic   = "SHP"
	packVersion = 1
	packTail    = 8 + len(packMagic) + 1
	maxContents = 4 << 20
)

// packID is the run that made a pack, and its number in that run.
type packID [8]byte

// item is one block of a pack.
type item struct {
	_      struct{} `cbor:",toarray"`
	Ref    block.Ref
	Length int64
}

// packUse is how much of a pack is still in use.
type packUse struct {
	_                struct{} `cbor:",toarray"`
	Size, Live, Dead int64
}

// untidy reports whether removing or rewriting the pack would pay.
func (u packUse) untidy() bool { return u.Dead > u.Live/8 }

func (s *Store) folder(id packID) string {
	return s.config.FS.PathJoin(s.config.Dir, hex.EncodeToString(id[len(id)-1:]))
}

func (s *Store) path(id packID) string {
	return s.config.FS.PathJoin(s.folder(id), hex.EncodeToString(id[:]))
}

var packBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

// Pack is a pack being written. The caller writes each block's verified encoding
// and calls End, and at last calls Commit or Discard.
type Pack struct {
	store   *Store
	id      packID
	file    vfs.File
	buffer  *bufio.Writer
	limited bool
	items   []item
	size    int64
	ended   int64 // the size at the last End
}

// NewPack starts a pack, unless the store is full.
func (s *Store) NewPack() (*Pack, error) {
	if s.Usage().Free == 0 {
		return nil, errFull
	}
	return s.newPack(true)
}

func (s *Store) newPack(limited bool) (p *Pack, err error) {
	p = &Pack{store: s, limited: limited}
	binary.BigEndian.PutUint64(p.id[:], uint64(s.run)<<32|uint64(s.made.Add(1)))
	if err = s.makeFolder(p.id); err == nil {
		p.file, err = s.config.FS.Create(s.path(p.id), vfs.WriteCategoryUnspecified)
	}
	if err != nil {
		s.forgetFolders() // they may have been removed
		return nil, explain(err)
	}
	p.buffer = packBuffers.Get().(*bufio.Writer)
	p.buffer.Reset(p.file)
	return p, nil
}

func (s *Store) makeFolder(id packID) error {
	s.mu.Lock()
	known := &s.folders[id[len(id)-1]]
	made := *known
	s.mu.Unlock()
	if made {
		return nil
	}
	err := db.MakeDir(s.config.FS, s.folder(id))
	s.mu.Lock()
	defer s.mu.Unlock()
	*known = err == nil
	return err
}

func (s *Store) forgetFolders() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.folders[:])
}

func (p *Pack) Write(encoded []byte) (int, error) {
	p.size += int64(len(encoded))
	if used, limit := p.store.used.Add(int64(len(encoded))), p.store.config.Limit; p.limited && limit != nil && used > *limit {
		return 0, errFull
	}
	n, err := p.buffer.Write(encoded)
	return n, explain(err)
}

// End says that what was written since the last End is this block.
func (p *Pack) End(ref block.Ref) {
	p.items, p.ended = append(p.items, item{Ref: ref, Length: p.size - p.ended}), p.size
}

// Discard removes the pack.
func (p *Pack) Discard() {
	_ = p.close()
	_ = p.store.config.FS.Remove(p.store.path(p.id)) // Recover clears what this leaves
	p.store.used.Add(-p.size)
}

func (p *Pack) close() (err error) {
	if p.file != nil {
		p.buffer.Reset(nil)
		packBuffers.Put(p.buffer)
		err, p.file, p.buffer = p.file.Close(), nil, nil
	}
	return err
}

// finish makes the pack durable, and then lets index put it in the index.
func (p *Pack) finish(index func(lookup) error) error {
	s, contents := p.store, wire.Encode(p.items)
	tail := binary.LittleEndian.AppendUint32(contents, uint32(len(contents)))
	tail = binary.LittleEndian.AppendUint32(tail, crc32.ChecksumIEEE(contents))
	_, err := p.Write(append(append(tail, packMagic...), packVersion))
	if err == nil {
		err = explain(cmp.Or(p.buffer.Flush(), p.file.Sync(), p.close(), db.SyncDir(s.config.FS, s.folder(p.id))))
	}
	if err == nil {
		err = s.config.DB.Update(func(tx *db.Tx) error { return index(s.lookup(tx)) })
	}
	if err != nil {
		p.Discard()
	}
	return err
}

// Commit stores the pack's blocks under the holds, in place of any copies that are
// here. They are durable after the database's next Sync.
func (p *Pack) Commit(holds []block.Hold) error {
	return p.finish(func(l lookup) error {
		holds, err := l.open(holds)
		if err != nil {
			return err
		}
		l.list(holds, l.enter(p.id, p.size, p.items, func(e *entry, _ bool) bool {
			l.hold(e, holds)
			return true
		}))
		return nil
	})
}

// Replace stores a block in place of its damaged copy. It may pass the limit, until
// Tidy gives back that copy's room.
func (s *Store) Replace(ref block.Ref, plain []byte) error {
	p, err := s.newPack(false)
	if err != nil {
		return err
	}
	_ = block.Encode(unfailing{p}, ref.ID, plain) // Commit has its error
	p.End(ref)
	return p.Commit(nil)
}

// readContents returns the items of a pack and its size.
func (s *Store) readContents(id packID) (items []item, size int64, err error) {
	f, err := s.config.FS.Open(s.path(id))
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = f.Close() }() // it was only read
	info, err := f.Stat()
	if err != nil {
		return nil, 0, err
	}
	size = info.Size()
	unfinished := fault.Errorf(fault.Corrupt, "%s does not end as a pack does", s.path(id))
	end, tail := size-int64(packTail), make([]byte, packTail)
	if end < 0 {
		return nil, size, unfinished
	} else if err := readAt(f, tail, end); err != nil {
		return nil, size, err
	} else if string(tail[8:packTail-1]) != packMagic {
		return nil, size, unfinished
	} else if err := wire.CheckVersion(s.path(id), int(tail[packTail-1]), packVersion); err != nil {
		return nil, size, err
	}
	contents := make([]byte, min(int64(binary.LittleEndian.Uint32(tail)), end, maxContents))
	if err := readAt(f, contents, end-int64(len(contents))); err != nil {
		return nil, size, err
	} else if crc32.ChecksumIEEE(contents) != binary.LittleEndian.Uint32(tail[4:]) {
		return nil, size, unfinished
	}
	items, err = wire.Decode[[]item](contents)
	if slices.ContainsFunc(items, func(it item) bool { return !it.Ref.Valid() || it.Length <= 0 || it.Length > end }) {
		return nil, size, unfinished
	}
	return items, size, err
}

func readAt(f vfs.File, p []byte, offset int64) error {
	n, err := f.ReadAt(p, offset)
	if n == len(p) && errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
