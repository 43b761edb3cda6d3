package kernel

import (
	"bytes"
	"math/bits"
	"slices"
	"sort"
)

// leadBits of a key's start narrow the search for its partition, mostly to one.
const leadBits = 16

// Ranges assigns keys to partitions by sorted bounds, so that partitions follow
// each other in key order.
type Ranges struct {
	bounds   [][]byte
	prefixes []uint64
	below    [1<<leadBits + 1]uint16 // how many bounds have a lower lead
}

// NewRanges returns the ranges of len(bounds)+1 partitions.
func NewRanges(bounds [][]byte) *Ranges {
	r := &Ranges{bounds: bounds, prefixes: make([]uint64, len(bounds))}
	for i, bound := range bounds {
		r.prefixes[i] = keyPrefix(bound)
		r.below[r.prefixes[i]>>(64-leadBits)+1]++
	}
	for lead := range 1 << leadBits {
		r.below[lead+1] += r.below[lead]
	}
	return r
}

// Find returns the first and last partition that a key may go to. They differ
// for a key that is a bound, and more for one so common that it is several.
func (r *Ranges) Find(key []byte) (first, last int) {
	prefix := keyPrefix(key)
	lead := prefix >> (64 - leadBits)
	first, end := int(r.below[lead]), int(r.below[lead+1])
	for n := end - first; n > 0; n /= 2 {
		_, below := bits.Sub64(r.prefixes[first+(n-1)/2], prefix, 0) // no branch to mispredict
		first += (n + 1) / 2 & -int(below)
	}
	if first == end || r.prefixes[first] != prefix {
		return first, first
	}
	rest := r.bounds[first:end]
	below, found := slices.BinarySearchFunc(rest, key, bytes.Compare)
	if first += below; !found {
		return first, first
	}
	rest = rest[below:]
	return first, first + sort.Search(len(rest), func(i int) bool { return !bytes.Equal(rest[i], key) })
}
