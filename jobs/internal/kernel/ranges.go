package kernel

import (
	"bytes"
	"math"
	"math/bits"
	"slices"
	"sort"
)

// Ranges assigns keys to partitions by sorted bounds, so that partitions follow
// each other in key order.
type Ranges struct {
	bounds   [][]byte
	prefixes []uint64 // of the bounds, padded to a power of two
}

// NewRanges returns the ranges of len(bounds)+1 partitions.
func NewRanges(bounds [][]byte) *Ranges {
	prefixes := slices.Repeat([]uint64{math.MaxUint64}, 1<<bits.Len(uint(len(bounds))))
	for i, bound := range bounds {
		prefixes[i] = keyPrefix(bound)
	}
	return &Ranges{bounds, prefixes}
}

// Find returns the first and last partition that a key may go to. They differ
// for a key that is a bound, and more for one so common that it is several.
func (r *Ranges) Find(key []byte) (first, last int) {
	prefix, prefixes := keyPrefix(key), r.prefixes
	for step := len(prefixes) / 2; step > 0; step /= 2 {
		_, below := bits.Sub64(prefixes[first+step-1], prefix, 0) // no branch to mispredict
		first += step & -int(below)
	}
	if prefixes[first] != prefix {
		return first, first
	}
	rest := r.bounds[first:]
	below, found := slices.BinarySearchFunc(rest, key, bytes.Compare)
	if first += below; !found {
		return first, first
	}
	rest = rest[below:]
	return first, first + sort.Search(len(rest), func(i int) bool { return !bytes.Equal(rest[i], key) })
}
