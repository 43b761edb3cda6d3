// Package kernel is the inner loops of the data path: combining, partitioning,
// sorting and merging records that are plain bytes in large buffers. Nothing
// here allocates per record, and it needs no library but the standard one.
package kernel

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/bits"

	"github.com/shoalmr/shoal/jobs/plan"
)

// MaxRecord is the most bytes in a record of the input, or in a key or a value.
const MaxRecord = plan.MaxRecord

// ErrDamaged means that intermediate data failed verification.
var ErrDamaged = errors.New("intermediate data is damaged")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum guards intermediate data on disk and on the wire.
func Checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// AppendRecord appends a key and a value, each after its length as a varint.
func AppendRecord(dst, key, value []byte) []byte {
	if len(key)|len(value) < 0x80 {
		dst = append(append(append(dst, byte(len(key))), key...), byte(len(value)))
		if len(value) == 0 {
			return dst
		}
		return append(dst, value...)
	}
	dst = append(binary.AppendUvarint(dst, uint64(len(key))), key...)
	return append(binary.AppendUvarint(dst, uint64(len(value))), value...)
}

// NextRecord takes the first record off data. ok is false if there is no whole one.
func NextRecord(data []byte) (key, value, rest []byte, ok bool) {
	if start, end := shortField(data, 0); end >= 0 {
		if from, to := shortField(data, end); to >= 0 {
			return data[start:end], data[from:to], data[to:], true
		}
	}
	start, end := field(data, 0)
	if end < 0 {
		return nil, nil, nil, false
	}
	key = data[start:end]
	if start, end = field(data, end); end < 0 {
		return nil, nil, nil, false
	}
	return key, data[start:end], data[end:], true
}

// field returns the bounds of the field whose length is at data[at]. end is
// negative if it does not fit.
func field(data []byte, at int) (start, end int) {
	size, n := binary.Uvarint(data[at:])
	if n <= 0 || size > uint64(len(data)-at-n) {
		return 0, -1
	}
	return at + n, at + n + int(size)
}

// shortField is field for those under 128 bytes only, and small enough to inline.
func shortField(data []byte, at int) (start, end int) {
	if at < len(data) && data[at] < 0x80 {
		if end = at + 1 + int(data[at]); end <= len(data) {
			return at + 1, end
		}
	}
	return 0, -1
}

// Arbitrary odd constants with well-mixed bits.
const (
	seedA = 0x9e3779b97f4a7c15
	seedB = 0xd6e8feb86659fd93
)

func mix(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a^seedA, b^seedB)
	return hi ^ lo
}

// Hash is the same on every peer and in every run, as partitioning needs.
func Hash(key []byte) uint64 {
	if len(key) < 16 {
		return mix(loadShort(key))
	}
	hash := uint64(len(key))
	tail := key[len(key)-16:]
	for ; len(key) > 16; key = key[16:] {
		hash = mix(binary.LittleEndian.Uint64(key), binary.LittleEndian.Uint64(key[8:])^hash) + hash
	}
	return mix(mix(binary.LittleEndian.Uint64(tail), binary.LittleEndian.Uint64(tail[8:])^hash), hash)
}

// HashPartition returns which of n partitions a key with this hash belongs to.
// It mixes again, so that partitions owe nothing to a table's slots.
func HashPartition(hash uint64, n int) int { return int(hash * seedB >> 32 * uint64(n) >> 32) }

// shortMasks[n] keeps the first n of 16 bytes.
var shortMasks = func() (masks [16][2]uint64) {
	for n := range masks {
		masks[n] = [2]uint64{1<<(8*min(n, 8)) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

// loadPadded is loadShort for a key with room for 16 bytes, as most within a
// batch have. It does not branch on the length.
func loadPadded(key []byte) (lo, hi uint64) {
	wide, mask := key[:16], &shortMasks[len(key)&15]
	return binary.LittleEndian.Uint64(wide) & mask[0], binary.LittleEndian.Uint64(wide[8:])&mask[1] | uint64(len(key))<<tagShift
}

// loadShort returns a key of under 16 bytes as two little-endian words, with
// its length in the top byte.
func loadShort(key []byte) (lo, hi uint64) {
	n := len(key)
	switch {
	case cap(key) >= 16:
		return loadPadded(key)
	case n >= 8:
		lo, hi = binary.LittleEndian.Uint64(key), binary.LittleEndian.Uint64(key[n-8:])>>(8*(16-n))
	case n >= 4:
		lo = uint64(binary.LittleEndian.Uint32(key)) | uint64(binary.LittleEndian.Uint32(key[n-4:]))<<(8*(n-4))
	case n > 0:
		lo = uint64(key[0]) | uint64(key[n/2])<<(8*(n/2)) | uint64(key[n-1])<<(8*(n-1))
	}
	return lo, hi | uint64(n)<<tagShift
}
