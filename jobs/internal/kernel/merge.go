package kernel

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"math"
	"math/bits"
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
			if err := r.add(r.merged(group)); err != nil {
				return nil, err
			}
		}
	}
	return r.merged(r.extents), nil
}

func (r *runs) merged(extents []extent) *Records {
	cursors := make([]*cursor, len(extents))
	for i, e := range extents {
		cursors[i] = &cursor{extent: e}
	}
	return newMerger(r.file, cursors)
}

// cursor reads one run: the rest that it has in memory, and then its extent.
type cursor struct {
	extent
	ended       bool
	touched     byte
	key, value  []byte
	chunk, rest []byte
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
	if ahead := 256; len(c.rest) > ahead+64 { // the processor follows too few runs to fetch them early itself
		c.touched += c.rest[ahead] + c.rest[ahead+64]
	}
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

// rival is a cursor in a tournament. Its prefix is as an entry's, and highest once it has ended.
type rival struct {
	prefix uint64
	cursor int
}

// merger is a tournament, so that a record takes one comparison on each level. Its
// first place has the winner, and each other the loser of the match that was played there.
type merger struct {
	file    io.ReaderAt
	cursors []*cursor
	places  []rival
	err     error
}

// newMerger lets earlier cursors win ties.
func newMerger(file io.ReaderAt, cursors []*cursor) *Records {
	return &Records{rest: &merger{file: file, cursors: cursors}}
}

func (m *merger) advance(i int) rival {
	c := m.cursors[i]
	if err := c.advance(m.file); err != nil {
		if c.ended = true; err != io.EOF { //nolint:errorlint // advance returns it bare
			m.err = err
		}
		return rival{math.MaxUint64, i}
	}
	return rival{keyPrefix(c.key)&^0xff | uint64(min(len(c.key), prefixBytes+1)), i}
}

// breakTie reports whether a comes before b, which has the same prefix.
func (m *merger) breakTie(a, b rival) bool {
	if uint8(a.prefix) == prefixBytes+1 {
		if order := bytes.Compare(m.cursors[a.cursor].key, m.cursors[b.cursor].key); order != 0 {
			return order < 0
		}
	}
	return a.cursor < b.cursor
}

// play fills the places at and below one, and returns their winner.
func (m *merger) play(place int) rival {
	if place >= len(m.cursors) {
		return m.advance(place - len(m.cursors))
	}
	winner, loser := m.play(2*place), m.play(2*place+1)
	if loser.prefix < winner.prefix || loser.prefix == winner.prefix && m.breakTie(loser, winner) {
		winner, loser = loser, winner
	}
	m.places[place] = loser
	return winner
}

// replay moves the winner on, and returns the next.
func (m *merger) replay() rival {
	places := m.places
	winner := m.advance(places[0].cursor)
	if winner.prefix == places[0].prefix && uint8(winner.prefix) <= prefixBytes {
		return winner // with the same key again
	}
	for place := (winner.cursor + len(places)) / 2; place > 0; place /= 2 {
		other := places[place]
		_, loses := bits.Sub64(other.prefix, winner.prefix, 0) // no branch to mispredict
		if other.prefix == winner.prefix && m.breakTie(other, winner) {
			loses = 1
		}
		prefixes, cursors := (other.prefix^winner.prefix)&-loses, (other.cursor^winner.cursor)&-int(loses)
		places[place], winner = rival{other.prefix ^ prefixes, other.cursor ^ cursors}, rival{winner.prefix ^ prefixes, winner.cursor ^ cursors}
	}
	return winner
}

func (m *merger) failure() error { return m.err }

func (m *merger) next(into *Records) bool {
	if len(m.cursors) == 0 {
		return false
	}
	if m.places == nil {
		m.places = make([]rival, len(m.cursors))
		m.places[0] = m.play(1)
	} else {
		m.places[0] = m.replay()
	}
	c := m.cursors[m.places[0].cursor]
	into.Key, into.Value = c.key, c.value
	return !c.ended && m.err == nil
}
