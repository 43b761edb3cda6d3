package kernel

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/shoalmr/shoal/blocks/buffer"
)

// A piece is cut at fixed limits, which also bound what a reducer must take at once.
const (
	pieceBytes   = 10 << 20
	pieceRecords = 1 << 19
)

// IndexEntry is the size of a partition's entry in a piece's index.
const IndexEntry = 8

// A piece is part of a map's output: an index, then one segment of records for
// each partition. An index entry is where its segment ends, counted from the
// end of the index, and the segment's checksum, which is filled in only when the
// piece leaves memory for a disk or another peer.

// Seal fills in a piece's checksums.
func Seal(piece []byte, partitions int) {
	start, segments := 0, piece[partitions*IndexEntry:]
	for entry := range slices.Chunk(piece[:partitions*IndexEntry], IndexEntry) {
		end, _ := ReadIndexEntry(entry)
		PutIndexEntry(entry, end, Checksum(segments[start:end]))
		start = end
	}
}

// Indexed reports whether a piece's index fits its segments.
func Indexed(piece []byte, partitions int) bool {
	start := 0
	for entry := range slices.Chunk(piece[:partitions*IndexEntry], IndexEntry) {
		end, _ := ReadIndexEntry(entry)
		if end < start {
			return false
		}
		start = end
	}
	return start == len(piece)-partitions*IndexEntry
}

// PutIndexEntry writes an index entry.
func PutIndexEntry(entry []byte, end int, checksum uint32) {
	binary.LittleEndian.PutUint32(entry, uint32(end))
	binary.LittleEndian.PutUint32(entry[4:], checksum)
}

// ReadIndexEntry reads an index entry.
func ReadIndexEntry(entry []byte) (end int, checksum uint32) {
	return int(binary.LittleEndian.Uint32(entry)), binary.LittleEndian.Uint32(entry[4:])
}

// Partitioner groups a task's records by partition, into pieces. Its zero value
// is ready for Start, and its buffers serve one task after another.
type Partitioner struct {
	keep    Keep
	data    []byte
	records []staged
	sizes   []int
	err     error

	sorts  bool
	sorter Sorter
}

type staged struct{ size, partition uint32 }

// Keep stores a piece of the given size, which it has fill write.
type Keep func(size int, fill func(piece []byte)) error

// Start begins a task's output, each segment of which is sorted if that is asked for.
func (p *Partitioner) Start(partitions int, sorts bool, keep Keep) {
	p.keep, p.err, p.sorts = keep, nil, sorts
	if p.data == nil {
		p.data, p.records = buffer.Reserve[byte](pieceBytes+1<<16), buffer.Reserve[staged](pieceRecords)
	}
	p.data, p.records = p.data[:0], p.records[:0]
	p.sizes = slices.Grow(p.sizes[:0], partitions)[:partitions]
	clear(p.sizes)
}

// Add copies a record into a partition.
func (p *Partitioner) Add(partition int, key, value []byte) {
	if max(len(key), len(value)) > MaxRecord {
		p.err = TooLarge(key, value)
		return
	}
	start := len(p.data)
	p.data = AppendRecord(p.data, key, value)
	size := len(p.data) - start
	p.records = append(p.records, staged{uint32(size), uint32(partition)})
	p.sizes[partition] += size
	if len(p.data) >= pieceBytes || len(p.records) == pieceRecords {
		p.cut()
	}
}

// TooLarge is the error for a record that is over MaxRecord.
func TooLarge(key, value []byte) error {
	return fmt.Errorf("a key or value of %d bytes is over the limit of %d MiB", max(len(key), len(value)), MaxRecord>>20)
}

// Err returns the first error so far.
func (p *Partitioner) Err() error { return p.err }

// Finish hands over the last piece.
func (p *Partitioner) Finish() error {
	if len(p.records) > 0 {
		p.cut()
	}
	p.keep = nil
	if cap(p.data) > 2*pieceBytes {
		p.data = nil // grown for a huge record
	}
	return p.err
}

func (p *Partitioner) cut() {
	if p.err == nil {
		p.err = p.keep(len(p.sizes)*IndexEntry+len(p.data), p.fill)
	}
	p.data, p.records = p.data[:0], p.records[:0]
	clear(p.sizes)
}

func (p *Partitioner) fill(piece []byte) {
	segments, cursors := piece[len(p.sizes)*IndexEntry:], p.sizes
	start := 0
	for partition, size := range p.sizes {
		cursors[partition], start = start, start+size
	}
	data := p.data
	for _, r := range p.records {
		cursors[r.partition] += copy(segments[cursors[r.partition]:], data[:r.size])
		data = data[r.size:]
	}
	start = 0
	for partition, end := range cursors {
		if PutIndexEntry(piece[partition*IndexEntry:], end, 0); p.sorts {
			p.sorter.sortInPlace(segments[start:end], p.data) // which has been copied
		}
		start = end
	}
}
