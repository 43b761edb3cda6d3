package shuffle

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/shoalmr/shoal/blocks/buffer"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
)

// Store holds one stage's pieces on one worker.
type Store struct {
	dir    string
	memory *Memory

	mu       sync.Mutex
	small    int // bytes that may yet be had without a chunk
	chunks   []*[]byte
	free     []byte // the rest of the last chunk
	file     kernel.Spill
	fileSize int64
}

// NewStore returns a store that spills into dir once memory is all taken.
func NewStore(dir string, memory *Memory) *Store { return &Store{dir: dir, memory: memory} }

// Close frees the store's memory and disk. Nothing may be using it.
func (s *Store) Close() {
	for _, chunk := range s.chunks {
		s.memory.give(chunk)
	}
	if s.file != nil {
		_ = s.file.Close() // its contents are no longer wanted
	}
	s.chunks, s.free, s.file = nil, nil, nil
}

// Piece is a stored piece: an index and segments, as kernel.Partitioner makes.
type Piece struct {
	memory   []byte
	file     io.ReaderAt
	offset   int64
	size     int
	segments int
	sealed   bool // its index has checksums
}

// Keep stores a piece that fill writes. One that goes to disk is built in spare.
func (s *Store) Keep(size, segments int, fill func([]byte), spare *[]byte) (Piece, error) {
	piece := Piece{memory: s.reserve(size), size: size, segments: segments}
	if piece.memory != nil {
		fill(piece.memory)
		return piece, nil
	}
	*spare = buffer.Grow((*spare)[:0], size, leastChunk)[:size]
	fill(*spare)
	kernel.Seal(*spare, segments)
	piece.sealed = true
	return s.spill(piece, bytes.NewReader(*spare))
}

// receive stores a piece as it is read.
func (s *Store) receive(from io.Reader, size, segments int) (Piece, error) {
	piece := Piece{memory: s.reserve(size), size: size, segments: segments, sealed: true}
	if piece.memory == nil {
		return s.spill(piece, io.LimitReader(from, int64(size)))
	}
	_, err := io.ReadFull(from, piece.memory)
	return piece, err
}

// reserve returns nil if there is no room.
func (s *Store) reserve(size int) (room []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if size > len(s.free) && size <= s.small {
		s.small -= size
		return make([]byte, size)
	} else if size > len(s.free) {
		if size > s.memory.chunkSize {
			return nil
		}
		chunk := s.memory.take()
		if chunk == nil {
			return nil
		}
		s.chunks, s.free = append(s.chunks, chunk), *chunk
	}
	room, s.free = s.free[:size:size], s.free[size:]
	return room
}

func (s *Store) spill(piece Piece, from io.Reader) (_ Piece, err error) {
	s.mu.Lock()
	if s.file == nil {
		s.file, err = NewScratchFile(s.dir)
	}
	file := s.file
	piece.file, piece.offset = file, s.fileSize
	s.fileSize += int64(piece.size)
	s.mu.Unlock()
	if err == nil {
		var n int64
		if n, err = io.Copy(io.NewOffsetWriter(file, piece.offset), from); err == nil && n < int64(piece.size) {
			err = io.ErrUnexpectedEOF
		}
	}
	if err != nil {
		return piece, fmt.Errorf("spill intermediate data: %w", err)
	}
	return piece, nil
}

// Segment is one partition's records in a piece.
type Segment struct {
	piece    *Piece
	offset   int
	Size     int
	checksum uint32
	// Source is the same only for the same piece of the same output.
	Source lineage.Digest
}

// segment looks a segment up in the piece's index, which stays with the piece
// so that memory does not grow with maps times reducers.
func (p *Piece) segment(i int, entries *[2 * kernel.IndexEntry]byte) (Segment, error) {
	clear(entries[:])
	wanted, offset := entries[:], (i-1)*kernel.IndexEntry
	if i == 0 {
		wanted, offset = entries[kernel.IndexEntry:], 0
	}
	if err := p.read(wanted, offset); err != nil {
		return Segment{}, err
	}
	start, _ := kernel.ReadIndexEntry(entries[:])
	end, checksum := kernel.ReadIndexEntry(entries[kernel.IndexEntry:])
	indexSize := p.segments * kernel.IndexEntry
	if start < 0 || start > end || end > p.size-indexSize {
		return Segment{}, kernel.ErrDamaged
	}
	return Segment{piece: p, offset: indexSize + start, Size: end - start, checksum: checksum}, nil
}

func (p *Piece) read(into []byte, offset int) error {
	if p.file != nil {
		return kernel.ReadFullAt(p.file, into, p.offset+int64(offset))
	}
	copy(into, p.memory[offset:])
	return nil
}

// Read fills into, which must be Size long, with the verified segment.
func (s Segment) Read(into []byte) error {
	if err := s.piece.read(into, s.offset); err != nil {
		return err
	}
	return s.verify(into)
}

// View returns the verified segment where it lies, or nil if that is on the disk.
func (s Segment) View() ([]byte, error) {
	if s.piece.file != nil {
		return nil, nil
	}
	records := s.piece.memory[s.offset:][:s.Size]
	return records, s.verify(records)
}

func (s Segment) verify(records []byte) error {
	if s.piece.sealed && kernel.Checksum(records) != s.checksum {
		return kernel.ErrDamaged
	}
	return nil
}

func (s Segment) sum() uint32 {
	if s.piece.sealed {
		return s.checksum
	}
	return kernel.Checksum(s.piece.memory[s.offset:][:s.Size])
}

func (s Segment) writeTo(w io.Writer) (err error) {
	if p := s.piece; p.file != nil {
		_, err = io.CopyN(w, io.NewSectionReader(p.file, p.offset+int64(s.offset), int64(s.Size)), int64(s.Size))
	} else {
		_, err = w.Write(p.memory[s.offset:][:s.Size])
	}
	return err
}
