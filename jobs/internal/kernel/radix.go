package kernel

import (
	"encoding/binary"
	"math/bits"
)

// entry stands for a record while it is sorted.
type entry struct {
	prefix   uint64
	key, end uint32 // the key's bounds in the arena; the value's length follows it
}

// A prefix is prefixBytes of the key, from some depth on, and then how many
// bytes the key has left there, up to one more than that. So prefixes order as
// keys do, and equal ones that count no more than prefixBytes mean equal keys.
const prefixBytes = 7

// arenaSlack lets a prefix be loaded past the last key's end.
const arenaSlack = 8

const (
	insertionBelow = 40
	maxDigitBits   = 11
)

func loadPrefix(arena []byte, from, end uint32) uint64 {
	left := min(end-from, prefixBytes+1)
	word := binary.BigEndian.Uint64(arena[from : from+8])
	return word&^(^uint64(0)>>(8*min(left, prefixBytes)&63)) | uint64(left)
}

// warmBatch records are brought into the cache together.
const warmBatch = 128

// warm loads the keys from depth on, and what follows them. The loads are
// independent, so their cache misses overlap. The caller must use the result.
func warm(arena []byte, entries []entry, depth uint32) (sum byte) {
	for i := range entries {
		from, end := entries[i].key+depth, entries[i].end
		sum += arena[from] + arena[min(from+64, end)] + arena[min(from+128, end)]
	}
	return sum
}

// span is a range of entries whose keys agree up to depth, where their prefixes start.
type span struct{ from, to, depth uint32 }

// radix is a stable sort by the most significant digit first. It keeps its
// ranges in a list, as keys can share prefixes deeper than a stack should go.
type radix struct {
	arena          []byte
	entries, spare []entry
	todo           []span
	tied           []span // their prefixes are equal, and their keys go on
	tiedEntries    int
	touched        byte
	counts         [1 << maxDigitBits]uint32
}

// sort orders entries whose prefixes were loaded at depth 0.
func (r *radix) sort(arena []byte, entries, spare []entry) {
	r.arena, r.entries, r.spare = arena[:len(arena)+arenaSlack], entries, spare
	for r.take(span{0, uint32(len(entries)), 0}); len(r.todo) > 0 || len(r.tied) > 0; {
		if len(r.todo) == 0 || r.tiedEntries >= warmBatch {
			r.breakTies()
		}
		s := r.todo[len(r.todo)-1]
		r.todo = r.todo[:len(r.todo)-1]
		if len(r.entries[s.from:s.to]) < insertionBelow {
			r.sortFew(s)
		} else {
			r.divide(s)
		}
	}
	r.arena, r.entries, r.spare = nil, nil, nil
}

func (r *radix) take(s span) {
	if s.to-s.from > 1 {
		r.todo = append(r.todo, s)
	}
}

// divide spreads a span over buckets by the highest bits in which it differs.
func (r *radix) divide(s span) {
	entries := r.entries[s.from:s.to]
	var differing uint64
	for i := range entries {
		differing |= entries[i].prefix ^ entries[0].prefix
	}
	if differing == 0 {
		r.tie(s)
		return
	}
	width := min(bits.Len(uint(len(entries))), maxDigitBits)
	shift := max(bits.Len64(differing)-width, 0) & 63
	counts := r.counts[:1<<width]
	mask := uint64(len(counts) - 1)
	clear(counts)
	for i := range entries {
		counts[entries[i].prefix>>shift&mask]++
	}
	var start uint32
	for digit, count := range counts {
		counts[digit] = start
		r.take(span{s.from + start, s.from + start + count, s.depth})
		start += count
	}
	spare := r.spare[:len(entries)]
	for _, e := range entries {
		at := &counts[e.prefix>>shift&mask]
		spare[*at] = e
		*at++
	}
	copy(entries, spare)
}

func (r *radix) sortFew(s span) {
	entries := r.entries[s.from:s.to]
	for i := 1; i < len(entries); i++ {
		e, j := entries[i], i
		for ; j > 0 && entries[j-1].prefix > e.prefix; j-- {
			entries[j] = entries[j-1]
		}
		entries[j] = e
	}
	for i := 0; i < len(entries); {
		j := i + 1
		for j < len(entries) && entries[j].prefix == entries[i].prefix {
			j++
		}
		if j-i > 1 {
			r.tie(span{s.from + uint32(i), s.from + uint32(j), s.depth})
		}
		i = j
	}
}

// tie sets aside a span with equal prefixes, unless that means equal keys.
func (r *radix) tie(s span) {
	if uint8(r.entries[s.from].prefix) > prefixBytes {
		s.depth += prefixBytes
		r.tied, r.tiedEntries = append(r.tied, s), r.tiedEntries+int(s.to-s.from)
	}
}

// breakTies goes back to the keys for many small spans at once.
func (r *radix) breakTies() {
	for _, s := range r.tied {
		r.touched += warm(r.arena, r.entries[s.from:min(s.to, s.from+warmBatch)], s.depth)
	}
	for _, s := range r.tied {
		r.descend(s)
	}
	r.tied, r.tiedEntries = r.tied[:0], 0
}

// descend moves a span on to where its keys first differ.
func (r *radix) descend(s span) {
	entries := r.entries[s.from:s.to]
	shared := r.arena[entries[0].key+s.depth : entries[0].end]
	for _, e := range entries[1:] {
		if shared = shared[:commonPrefix(shared, r.arena[e.key+s.depth:e.end])]; len(shared) == 0 {
			break
		}
	}
	s.depth += uint32(len(shared))
	for i := range entries {
		e := &entries[i]
		e.prefix = loadPrefix(r.arena, e.key+s.depth, e.end)
	}
	r.todo = append(r.todo, s)
}

func commonPrefix(a, b []byte) int {
	n, i := min(len(a), len(b)), 0
	for ; i+8 <= n; i += 8 {
		if diff := binary.LittleEndian.Uint64(a[i:]) ^ binary.LittleEndian.Uint64(b[i:]); diff != 0 {
			return i + bits.TrailingZeros64(diff)/8
		}
	}
	for i < n && a[i] == b[i] {
		i++
	}
	return i
}
