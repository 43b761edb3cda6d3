package kernel

import (
	"encoding/binary"

	"github.com/shoalmr/shoal/blocks/buffer"
)

// The limits are fixed, not taken from the memory at hand, so that values are
// folded in the same groups on every peer. A larger set would shrink the
// shuffle by about as much as its cache misses cost.
const (
	setSlots    = 1 << 18
	setEntries  = 1 << 17
	setKeys     = setEntries - 2*probeBatch - 1
	setKeyBytes = 4 << 20
	// probeBatch keys are looked up together, so that their cache misses overlap.
	probeBatch    = 64
	batchKeyBytes = 16 << 10
)

// Keys wait in two lanes, so that neither loop has to tell them apart.
const (
	shortLane = iota
	longLane
)

// setEntry is a short key itself with its length on top, or a long one's hash
// and then longTag, its length and its offset in an arena.
type setEntry struct{ lo, hi uint64 }

const (
	tagShift   = 56
	longTag    = 0xff << tagShift
	offsetBits = 24
)

func (e *setEntry) longKey(arena []byte) []byte {
	return arena[e.hi%(1<<offsetBits):][:uint32(e.hi>>offsetBits)]
}

type lane struct {
	size    uint
	entries [probeBatch]setEntry
	hashes  [probeBatch]uint64
}

// keySet numbers keys from 1 in order of first use, so keys that occur together
// share cache lines. An open-addressing index finds them: a slot holds an entry's
// number under some bits of its hash, or 0.
type keySet struct {
	slots   [setSlots]uint32
	entries [setEntries]setEntry
	count   uint32
	arena   []byte

	lanes    [2]lane
	longKeys []byte // of the long lane
	numbers  [probeBatch]uint32
	warmed   [probeBatch]uint64
	outgoing [16]byte
}

func newKeySet() *keySet {
	return &keySet{arena: buffer.Reserve[byte](setKeyBytes + 2*batchKeyBytes)}
}

// queue puts a key in its lane, and returns its place among both. due is set
// when the lane must be probed.
func (s *keySet) queue(key []byte) (place uint, due bool) {
	if len(key) >= 16 {
		return s.queueLong(key)
	}
	var e setEntry
	if cap(key) >= 16 {
		e.lo, e.hi = loadPadded(key)
	} else {
		e.lo, e.hi = loadShort(key)
	}
	l := &s.lanes[shortLane]
	i := l.size % probeBatch
	l.entries[i], l.hashes[i], l.size = e, mix(e.lo, e.hi), i+1
	return i, i == probeBatch-1
}

func (s *keySet) queueLong(key []byte) (place uint, due bool) {
	l, hash := &s.lanes[longLane], Hash(key)
	i := l.size % probeBatch
	l.entries[i], l.hashes[i], l.size = setEntry{hash, longTag | uint64(len(key))<<offsetBits | uint64(len(s.longKeys))}, hash, i+1
	s.longKeys = append(s.longKeys, key...)
	return probeBatch + i, i == probeBatch-1 || len(s.longKeys) >= batchKeyBytes
}

func markOf(hash uint64) uint32 { return uint32(hash>>32) &^ (setEntries - 1) }

// probe empties a lane, and returns the numbers of its keys.
func (s *keySet) probe(which uint) []uint32 {
	l := &s.lanes[which]
	hashes := l.hashes[:l.size]
	// The loads of each of these loops are independent, so they are waited for together.
	for i, hash := range hashes {
		slot := s.slots[hash%setSlots] ^ markOf(hash)
		if slot >= setEntries {
			slot = 0
		}
		s.numbers[i] = slot
	}
	for i := range hashes {
		s.warmed[i] = s.entries[s.numbers[i]%setEntries].hi
	}
	if l.size = 0; which == shortLane {
		s.findShort(l, hashes)
	} else {
		s.findLong(l, hashes)
	}
	return s.numbers[:len(hashes)]
}

func (s *keySet) findShort(l *lane, hashes []uint64) {
	for i, hash := range hashes {
		wanted := l.entries[i]
		if e := &s.entries[s.numbers[i]%setEntries]; (e.lo^wanted.lo)|(e.hi^wanted.hi) == 0 && s.numbers[i] != 0 {
			continue
		}
		for at := hash; ; at++ {
			slot := s.slots[at%setSlots]
			if slot == 0 {
				s.numbers[i] = s.insert(at, hash, wanted)
				break
			}
			if number := slot ^ markOf(hash); number < setEntries && s.entries[number] == wanted {
				s.numbers[i] = number
				break
			}
		}
	}
}

func (s *keySet) findLong(l *lane, hashes []uint64) {
	for i, arena := 0, s.arena[:setKeyBytes]; i < len(hashes); i++ {
		s.warmed[i] = uint64(arena[s.warmed[i]%setKeyBytes])
	}
	for i, hash := range hashes {
		wanted := l.entries[i]
		for key, at := wanted.longKey(s.longKeys), hash; ; at++ {
			slot := s.slots[at%setSlots]
			if slot == 0 {
				wanted.hi = wanted.hi>>offsetBits<<offsetBits | uint64(len(s.arena))
				s.arena, s.numbers[i] = append(s.arena, key...), s.insert(at, hash, wanted)
				break
			}
			if number := slot ^ markOf(hash); number < setEntries {
				if e := &s.entries[number]; e.lo == hash && e.hi >= longTag && string(e.longKey(s.arena)) == string(key) {
					s.numbers[i] = number
					break
				}
			}
		}
	}
	s.longKeys = s.longKeys[:0]
}

func (s *keySet) insert(at, hash uint64, e setEntry) uint32 {
	s.count++
	s.slots[at%setSlots], s.entries[s.count%setEntries] = markOf(hash)|s.count, e
	return s.count
}

func (s *keySet) full() bool { return s.count >= setKeys || len(s.arena) >= setKeyBytes }

// key returns an entry's key, valid until the next call, and its hash.
func (s *keySet) key(number uint32) ([]byte, uint64) {
	e := &s.entries[number]
	if e.hi >= longTag {
		return e.longKey(s.arena), e.lo
	}
	binary.LittleEndian.PutUint64(s.outgoing[:], e.lo)
	binary.LittleEndian.PutUint64(s.outgoing[8:], e.hi)
	return s.outgoing[:e.hi>>tagShift], mix(e.lo, e.hi)
}

func (s *keySet) reset() {
	clear(s.slots[:])
	s.count, s.arena = 0, s.arena[:0]
}
