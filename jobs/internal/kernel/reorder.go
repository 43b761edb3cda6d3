package kernel

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"sort"
)

// Shared is a stretch of whole records that an earlier sort had too, at another offset.
type Shared struct{ Was, Now, Size int }

// AppendOrder appends the order of a finished sort, as the offset and length of each key.
// It reports false if the sort did not fit in memory.
func (s *Sorter) AppendOrder(dst []byte) ([]byte, bool) {
	for _, e := range s.entries {
		dst = binary.AppendUvarint(binary.LittleEndian.AppendUint32(dst, e.key), uint64(e.end-e.key))
	}
	return dst, s.runs.file == nil
}

// SortedAgain is Sorted for records of which most were in an earlier sort, whose order is
// known. Only the others are sorted, and merged in. The stretches must be in order in both.
func (s *Sorter) SortedAgain(order []byte, shared []Shared) (*Records, error) {
	if s.runs.file != nil {
		return s.Sorted()
	}
	s.growSpare()
	known, fresh := translate(s.spare[:0], order, shared), 0
	for _, e := range s.entries {
		for len(shared) > 0 && int(e.key) >= shared[0].Now+shared[0].Size {
			shared = shared[1:]
		}
		if len(shared) == 0 || int(e.key) < shared[0].Now {
			s.entries[fresh], fresh = e, fresh+1
		}
	}
	if len(known)+fresh != len(s.entries) {
		return nil, ErrDamaged
	}
	others := s.spare[len(known):len(s.entries)]
	copy(others, s.entries)
	s.radix.sort(s.arena, others, s.entries[:fresh])
	merged := s.entries[:0]
	for _, e := range others {
		n := s.countBefore(known, e)
		merged, known = append(append(merged, known[:n]...), e), known[n:]
	}
	copy(s.entries[len(merged):], known)
	return &Records{arena: s.arena, entries: s.entries}, nil
}

// translate appends the entries of an earlier order that are shared, as they lie now.
func translate(dst []entry, order []byte, shared []Shared) []entry {
	for len(order) > 4 && len(shared) > 0 {
		key := int(binary.LittleEndian.Uint32(order))
		size, n := binary.Uvarint(order[4:])
		if n <= 0 {
			break
		}
		order = order[4+n:]
		i := 0 // the last stretch that starts no later, found with no branch to mispredict
		for n := len(shared); n > 1; n -= n / 2 {
			i += n / 2 &^ ((key - shared[i+n/2].Was) >> 63)
		}
		if within := key - shared[i].Was; uint(within) < uint(shared[i].Size) {
			now := uint32(shared[i].Now + within)
			dst = append(dst, entry{key: now, end: now + uint32(size)})
		}
	}
	return dst
}

// countBefore gallops, as the answer is mostly small.
func (s *Sorter) countBefore(sorted []entry, e entry) int {
	after := func(other entry) bool {
		return cmp.Or(bytes.Compare(s.arena[other.key:other.end], s.arena[e.key:e.end]), cmp.Compare(other.key, e.key)) > 0
	}
	from, step := 0, 8
	for ; from+step < len(sorted) && !after(sorted[from+step-1]); step *= 2 {
		from += step
	}
	return from + sort.Search(min(step, len(sorted)-from), func(i int) bool { return after(sorted[from+i]) })
}
