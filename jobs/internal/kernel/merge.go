package kernel

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"slices"
)

// A run is a sequence of chunks: an index entry, as in a piece, then whole records.
const (
	chunkBytes = 64 << 10
	// A merge holds a chunk of each run, so more runs take more passes.
	maxFanIn = 64
)

// Spill is a temporary file that is gone once closed.
type Spill interface {
	io.WriterAt
	io.ReaderAt
	io.Closer
}

// runs is the sorted runs in one spill file, oldest first.
type runs struct {
	ctx     context.Context
	open    func() (Spill, error)
	file    Spill
	size    int64
	extents []extent
	chunk   []byte
	largest int // chunk
}

type extent struct{ from, to int64 }

func (r *runs) add(records *Records) (err error) {
	if r.file == nil {
		if r.file, err = r.open(); err != nil {
			r.file = nil
			return err
		}
	}
	from := r.size
	r.chunk = slices.Grow(r.chunk[:0], 2*chunkBytes)[:IndexEntry]
	for more := true; more; {
		if more = records.Next(); more {
			r.chunk = AppendRecord(r.chunk, records.Key, records.Value)
		}
		if len(r.chunk) >= chunkBytes || !more && len(r.chunk) > IndexEntry {
			if err := r.writeChunk(); err != nil {
				return err
			}
		}
	}
	r.extents = append(r.extents, extent{from, r.size})
	return records.Err()
}

func (r *runs) writeChunk() error {
	body := r.chunk[IndexEntry:]
	r.largest = max(r.largest, len(body))
	PutIndexEntry(r.chunk, len(body), Checksum(body))
	n, err := r.file.WriteAt(r.chunk, r.size)
	r.size, r.chunk = r.size+int64(n), r.chunk[:IndexEntry]
	if err != nil {
		return err
	}
	return r.ctx.Err()
}

func (r *runs) merge(memory int) (*Records, error) {
	fanIn := min(max(memory/max(r.largest, 1), 2), maxFanIn)
	for len(r.extents) > fanIn {
		pass := r.extents
		r.extents = nil
		for group := range slices.Chunk(pass, fanIn) {
			if err := r.add(newMerger(r.file, group)); err != nil {
				return nil, err
			}
		}
	}
	return newMerger(r.file, r.extents), nil
}

// cursor reads one run.
type cursor struct {
	extent
	age         int // earlier runs win ties
	prefix      uint64
	key, value  []byte
	chunk, rest []byte
}

func (c *cursor) before(other *cursor) bool {
	if c.prefix != other.prefix {
		return c.prefix < other.prefix
	}
	order := bytes.Compare(c.key, other.key)
	return order < 0 || order == 0 && c.age < other.age
}

// advance reports io.EOF at the end of the run.
func (c *cursor) advance(file io.ReaderAt) error {
	if len(c.rest) == 0 {
		if err := c.readChunk(file); err != nil {
			return err
		}
	}
	var ok bool
	if c.key, c.value, c.rest, ok = NextRecord(c.rest); !ok {
		return ErrDamaged
	}
	c.prefix = keyPrefix(c.key)
	return nil
}

func (c *cursor) readChunk(file io.ReaderAt) error {
	if c.from == c.to {
		return io.EOF
	}
	c.chunk = slices.Grow(c.chunk[:0], IndexEntry)[:IndexEntry]
	if err := ReadFullAt(file, c.chunk, c.from); err != nil {
		return err
	}
	size, checksum := ReadIndexEntry(c.chunk)
	if c.from += IndexEntry + int64(size); c.from > c.to {
		return ErrDamaged
	}
	c.chunk = slices.Grow(c.chunk[:0], size)[:size]
	if err := ReadFullAt(file, c.chunk, c.from-int64(size)); err != nil {
		return err
	}
	if c.rest = c.chunk; Checksum(c.chunk) != checksum {
		return ErrDamaged
	}
	return nil
}

// ReadFullAt fills p from a temporary file, which must not end before that.
func ReadFullAt(file io.ReaderAt, p []byte, offset int64) error {
	n, err := file.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case err == io.EOF:
		return ErrDamaged
	}
	return err
}

// keyPrefix returns a key's first 8 bytes as a number, padded with zeros.
func keyPrefix(key []byte) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}

// merger keeps its cursors in a heap, whose top is the current record.
type merger struct {
	file    io.ReaderAt
	heap    []*cursor
	started bool
	err     error
}

func newMerger(file io.ReaderAt, extents []extent) *Records {
	m := &merger{file: file}
	for age, e := range extents {
		if c := (&cursor{extent: e, age: age}); m.advance(c) {
			m.heap = append(m.heap, c)
		}
	}
	for i := len(m.heap)/2 - 1; i >= 0; i-- {
		m.sink(i)
	}
	return &Records{rest: m}
}

func (m *merger) advance(c *cursor) bool {
	err := c.advance(m.file)
	if err != nil && err != io.EOF { //nolint:errorlint // advance returns it bare
		m.err = err
	}
	return err == nil
}

func (m *merger) failure() error { return m.err }

func (m *merger) next(into *Records) bool {
	if m.started && len(m.heap) > 0 {
		if !m.advance(m.heap[0]) {
			last := len(m.heap) - 1
			m.heap[0], m.heap = m.heap[last], m.heap[:last]
		}
		m.sink(0)
	}
	m.started = true
	if len(m.heap) == 0 || m.err != nil {
		return false
	}
	into.Key, into.Value = m.heap[0].key, m.heap[0].value
	return true
}

func (m *merger) sink(i int) {
	for heap := m.heap; 2*i+1 < len(heap); {
		least := 2*i + 1
		if least+1 < len(heap) && heap[least+1].before(heap[least]) {
			least++
		}
		if !heap[least].before(heap[i]) {
			return
		}
		heap[i], heap[least], i = heap[least], heap[i], least
	}
}
