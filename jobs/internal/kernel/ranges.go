package kernel

import (
	"bytes"
	"math/bits"
)

// leadBits of a key's start narrow the search for its partition, mostly to one.
const leadBits = 16

// Ranges assigns keys to partitions by sorted bounds, so that partitions follow
// each other in key order.
type Ranges struct {
	bounds   [][]byte // the distinct ones
	prefixes []uint64
	before   []int                   // for each, and for the end, how many bounds are lower
	below    [1<<leadBits + 1]uint16 // how many distinct bounds have a lower lead
}

// NewRanges returns the ranges of len(bounds)+1 partitions.
func NewRanges(bounds [][]byte) *Ranges {
	r := &Ranges{}
	for i, bound := range bounds {
		if i == 0 || !bytes.Equal(bound, bounds[i-1]) {
			r.bounds, r.prefixes, r.before = append(r.bounds, bound), append(r.prefixes, keyPrefix(bound)), append(r.before, i)
			r.below[keyPrefix(bound)>>(64-leadBits)+1]++
		}
	}
	r.before = append(r.before, len(bounds))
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
	i, end := int(r.below[lead]), int(r.below[lead+1])
	for n := end - i; n > 0; n /= 2 {
		_, below := bits.Sub64(r.prefixes[i+(n-1)/2], prefix, 0) // no branch to mispredict
		i += (n + 1) / 2 & -int(below)
	}
	if i < end && r.prefixes[i] == prefix {
		for i < end {
			middle := (i + end) / 2
			switch order := bytes.Compare(r.bounds[middle], key); {
			case order == 0:
				return r.before[middle], r.before[middle+1]
			case order < 0:
				i = middle + 1
			default:
				end = middle
			}
		}
	}
	return r.before[i], r.before[i]
}
