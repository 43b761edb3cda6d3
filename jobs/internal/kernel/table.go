package kernel

import (
	"encoding/binary"

	"github.com/shoalmr/shoal/blocks/buffer"
)

// A table's limits are fixed, not taken from the memory at hand, so that values
// are folded in the same groups on every peer.
const (
	tableSlots    = 1 << 19
	tableKeys     = tableSlots / 2
	tableKeyBytes = 8 << 20
	// probeBatch keys are looked up together, so that their cache misses overlap.
	probeBatch = 64
)

// A slot's top byte is 0 when it is empty, longTag for a key kept in the arena,
// and otherwise one more than the length of the key in the slot itself.
const (
	tagShift = 56
	longTag  = 0xff << tagShift
)

type slot[V any] struct {
	lo, hi uint64 // a short key and its tag, or a long one's hash and place
	value  V
}

// Table folds the values of equal keys on the map side.
type Table[V any] struct {
	fold func(V, V) V
	emit func(key []byte, value V)

	slots *[tableSlots]slot[V]
	used  []uint32 // slots in order of first use, which is the order of Flush
	arena []byte

	waiting int
	batch   [probeBatch]slot[V]
	homes   [probeBatch]uint32
	touched uint64   // keeps the loads that warm the cache from being optimised away
	short   [32]byte // a short key on its way out
}

// NewTable returns an empty table.
func NewTable[V any](fold func(V, V) V) *Table[V] {
	return &Table[V]{
		fold:  fold,
		slots: (*[tableSlots]slot[V])(buffer.Make[slot[V]](tableSlots)[:tableSlots]),
		used:  make([]uint32, 0, tableKeys+2*probeBatch),
		arena: buffer.Make[byte](tableKeyBytes + 1<<16),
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
	lo, hi := loadShort(key)
	hi |= uint64(len(key)+1) << tagShift
	i := t.waiting % probeBatch
	t.batch[i], t.homes[i] = slot[V]{lo, hi, value}, uint32(mix(lo, hi))
	if t.waiting++; t.waiting == probeBatch {
		t.probe()
		t.flushIfFull()
	}
}

func (t *Table[V]) probe() {
	slots, homes := t.slots, t.homes[:t.waiting]
	touched := t.touched
	for _, home := range homes {
		touched += slots[home%tableSlots].hi
	}
	t.touched, t.waiting = touched, 0
	for i, at := range homes {
		for wanted := &t.batch[i]; ; at++ {
			s := &slots[at%tableSlots]
			if (s.lo^wanted.lo)|(s.hi^wanted.hi) == 0 {
				s.value = t.fold(s.value, wanted.value)
				break
			}
			if s.hi == 0 {
				*s, t.used = *wanted, append(t.used, at%tableSlots)
				break
			}
		}
	}
}

func (t *Table[V]) addLong(key []byte, value V) {
	hash := Hash(key)
	for at := uint32(hash); ; at++ {
		s := &t.slots[at%tableSlots]
		if s.lo == hash && s.hi >= longTag && string(t.longKey(s.hi)) == string(key) {
			s.value = t.fold(s.value, value)
			return
		}
		if s.hi == 0 {
			*s, t.used = slot[V]{hash, longTag | uint64(len(t.arena)), value}, append(t.used, at%tableSlots)
			t.arena = append(binary.LittleEndian.AppendUint32(t.arena, uint32(len(key))), key...)
			t.flushIfFull()
			return
		}
	}
}

func (t *Table[V]) longKey(hi uint64) []byte {
	entry := t.arena[uint32(hi):]
	return entry[4:][:binary.LittleEndian.Uint32(entry)]
}

func (t *Table[V]) flushIfFull() {
	if len(t.used) >= tableKeys || len(t.arena) >= tableKeyBytes {
		t.Flush()
	}
}

// Flush emits every key once with its value, and empties the table.
func (t *Table[V]) Flush() {
	t.probe()
	for used := t.used; len(used) > 0; {
		batch := t.batch[:min(len(used), probeBatch)]
		for i, at := range used[:len(batch)] {
			s := &t.slots[at%tableSlots]
			batch[i], *s = *s, slot[V]{}
		}
		used = used[len(batch):]
		for i := range batch {
			s := &batch[i]
			if s.hi >= longTag {
				t.emit(t.longKey(s.hi), s.value)
				continue
			}
			binary.LittleEndian.PutUint64(t.short[:], s.lo)
			binary.LittleEndian.PutUint64(t.short[8:], s.hi)
			t.emit(t.short[:s.hi>>tagShift-1], s.value)
		}
	}
	t.used, t.arena = t.used[:0], t.arena[:0]
}
