package kernel

import (
	"encoding/binary"

	"github.com/shoalmr/shoal/blocks/buffer"
)

// A table's limits are fixed, not taken from the memory at hand, so that values
// are folded in the same groups on every peer.
const (
	tableSlots    = 1 << 19
	entryBits     = 18
	tableEntries  = 1 << entryBits
	tableKeys     = tableEntries - 2*probeBatch - 1
	tableKeyBytes = 8 << 20
	// probeBatch keys are looked up together, so that their cache misses overlap.
	probeBatch    = 64
	batchKeyBytes = 16 << 10
)

// An entry's top byte is the length of a short key, which is in the entry
// itself, or longTag for a key that is in an arena.
const (
	tagShift = 56
	longTag  = 0xff << tagShift
)

type tableEntry[V any] struct {
	lo, hi uint64 // a short key and its tag, or a long one's hash, length and offset
	value  V
}

const offsetBits = 24

func longKey(arena []byte, hi uint64) []byte { return arena[hi%(1<<offsetBits):][:uint32(hi>>offsetBits)] }

// batch is keys that are waiting to be looked up.
type batch[V any] struct {
	size    int
	entries [probeBatch]tableEntry[V]
	hashes  [probeBatch]uint64
}

// Table folds the values of equal keys on the map side.
//
// Entries lie in order of first use, so keys that occur together share cache
// lines. An open-addressing index finds them: a slot holds an entry's number
// under some bits of its hash, or 0.
type Table[V any] struct {
	fold func(V, V) V
	emit func(key []byte, value V)

	slots   *[tableSlots]uint32
	entries *[tableEntries]tableEntry[V] // the first is not used
	count   uint32
	arena   []byte

	short, long batch[V]
	longKeys    []byte // of the long batch
	touched     uint64 // keeps the loads that warm the cache from being optimised away
	outgoing    [32]byte
}

// NewTable returns an empty table.
func NewTable[V any](fold func(V, V) V) *Table[V] {
	return &Table[V]{
		fold:    fold,
		slots:   (*[tableSlots]uint32)(buffer.Make[uint32](tableSlots)[:tableSlots]),
		entries: (*[tableEntries]tableEntry[V])(buffer.Make[tableEntry[V]](tableEntries)[:tableEntries]),
		arena:   buffer.Make[byte](tableKeyBytes + 2*batchKeyBytes),
	}
}

// Into says where Flush sends the folded pairs. Keys are valid during the call only.
func (t *Table[V]) Into(emit func(key []byte, value V)) { t.emit = emit }

// Add folds a value into its key's. The table flushes itself when it is full.
func (t *Table[V]) Add(key []byte, value V) {
	if len(key) >= 16 {
		t.addLong(key, value)
		return
	}
	var lo, hi uint64
	if cap(key) >= 16 {
		lo, hi = loadPadded(key)
	} else {
		lo, hi = loadShort(key)
	}
	hi |= uint64(len(key)) << tagShift
	b := &t.short
	i := uint(b.size) % probeBatch
	b.entries[i], b.hashes[i] = tableEntry[V]{lo, hi, value}, mix(lo, hi)
	if b.size++; b.size == probeBatch {
		t.probeShort()
		t.flushIfFull()
	}
}

func (t *Table[V]) addLong(key []byte, value V) {
	b, hash := &t.long, Hash(key)
	i := uint(b.size) % probeBatch
	b.entries[i], b.hashes[i] = tableEntry[V]{hash, longTag | uint64(len(key))<<offsetBits | uint64(len(t.longKeys)), value}, hash
	t.longKeys = append(t.longKeys, key...)
	if b.size++; b.size == probeBatch || len(t.longKeys) >= batchKeyBytes {
		t.probeLong()
		t.flushIfFull()
	}
}

func markOf(hash uint64) uint32 { return uint32(hash>>32) &^ (tableEntries - 1) }

// warm loads the slots that the hashes lead to, and then their entries. The
// loads of each loop are independent, so the processor waits for them together.
func (t *Table[V]) warm(hashes []uint64, found *[probeBatch]uint64) {
	slots, entries := t.slots, t.entries
	for i, hash := range hashes {
		slot := slots[hash%tableSlots]
		if slot^markOf(hash) >= tableEntries {
			slot = 0
		}
		found[i%probeBatch] = uint64(slot)
	}
	for i := range hashes {
		found[i%probeBatch] = entries[found[i%probeBatch]%tableEntries].hi
	}
}

func (t *Table[V]) probeShort() {
	var found [probeBatch]uint64
	slots, entries, hashes := t.slots, t.entries, t.short.hashes[:t.short.size]
	t.warm(hashes, &found)
	for i, hash := range hashes {
		for wanted, at := &t.short.entries[i], hash; ; at++ {
			slot := slots[at%tableSlots]
			if slot == 0 {
				t.insert(at, hash, *wanted)
				break
			}
			if e := &entries[slot%tableEntries]; slot^markOf(hash) < tableEntries && (e.lo^wanted.lo)|(e.hi^wanted.hi) == 0 {
				e.value = t.fold(e.value, wanted.value)
				break
			}
		}
	}
	t.short.size = 0
}

func (t *Table[V]) probeLong() {
	var found [probeBatch]uint64
	slots, entries, hashes := t.slots, t.entries, t.long.hashes[:t.long.size]
	t.warm(hashes, &found)
	for _, hi := range found[:len(hashes)] {
		t.touched += uint64(t.arena[:cap(t.arena)][hi%tableKeyBytes])
	}
	for i, hash := range hashes {
		wanted := t.long.entries[i]
		for key, at := longKey(t.longKeys, wanted.hi), hash; ; at++ {
			slot := slots[at%tableSlots]
			if slot == 0 {
				wanted.hi = wanted.hi>>offsetBits<<offsetBits | uint64(len(t.arena))
				t.arena = append(t.arena, key...)
				t.insert(at, hash, wanted)
				break
			}
			if e := &entries[slot%tableEntries]; slot^markOf(hash) < tableEntries && e.lo == hash && e.hi >= longTag &&
				string(longKey(t.arena, e.hi)) == string(key) {
				e.value = t.fold(e.value, wanted.value)
				break
			}
		}
	}
	t.long.size, t.longKeys = 0, t.longKeys[:0]
}

func (t *Table[V]) insert(at, hash uint64, e tableEntry[V]) {
	t.count++
	t.slots[at%tableSlots], t.entries[t.count%tableEntries] = markOf(hash)|t.count, e
}

func (t *Table[V]) flushIfFull() {
	if t.count >= tableKeys || len(t.arena) >= tableKeyBytes {
		t.Flush()
	}
}

// Flush emits every key once with its value, and empties the table.
func (t *Table[V]) Flush() {
	t.probeShort()
	t.probeLong()
	used := t.entries[1 : t.count+1]
	for i := range used {
		e := &used[i]
		if e.hi >= longTag {
			t.emit(longKey(t.arena, e.hi), e.value)
			continue
		}
		binary.LittleEndian.PutUint64(t.outgoing[:], e.lo)
		binary.LittleEndian.PutUint64(t.outgoing[8:], e.hi)
		t.emit(t.outgoing[:e.hi>>tagShift], e.value)
	}
	clear(t.slots[:])
	t.count, t.arena = 0, t.arena[:0]
}
