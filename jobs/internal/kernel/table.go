package kernel

// Table folds the values of equal keys on the map side.
//
// All but the folding is in keySet, which is not generic: the compiler inlines
// little into generic code that another package instantiates.
type Table[V any] struct {
	fold func(V, V) V
	emit func(key []byte, hash uint64, value V)

	keys    *keySet
	values  []V // by entry
	waiting [2 * probeBatch]V
}

// NewTable returns an empty table.
func NewTable[V any](fold func(V, V) V) *Table[V] {
	return &Table[V]{fold: fold, keys: newKeySet(), values: make([]V, 1)}
}

// Into says where Flush sends the folded pairs, each with the Hash of its key.
// Keys are valid during the call only.
func (t *Table[V]) Into(emit func(key []byte, hash uint64, value V)) { t.emit = emit }

// Add folds a value into its key's. The table flushes itself when it is full.
func (t *Table[V]) Add(key []byte, value V) {
	place, due := t.keys.queue(key)
	t.waiting[place%uint(len(t.waiting))] = value
	if due {
		if t.settle(place / probeBatch); t.keys.full() {
			t.Flush()
		}
	}
}

func (t *Table[V]) settle(lane uint) {
	known, waiting := t.keys.count, t.waiting[lane*probeBatch:]
	entries := t.keys.probe(lane)
	if int(t.keys.count) >= len(t.values) { // grown as needed, since a value may be large
		t.values = append(t.values, make([]V, max(len(t.values), 2*probeBatch))...)
	}
	for i, entry := range entries {
		if value := &t.values[entry]; entry > known {
			*value, known = waiting[i], entry
		} else {
			*value = t.fold(*value, waiting[i])
		}
	}
}

// Flush emits every key once with its value, and empties the table.
func (t *Table[V]) Flush() {
	t.settle(shortLane)
	t.settle(longLane)
	for entry := uint32(1); entry <= t.keys.count; entry++ {
		key, hash := t.keys.key(entry)
		t.emit(key, hash, t.values[entry])
	}
	clear(t.waiting[:])
	clear(t.values[:t.keys.count+1])
	t.keys.reset()
}
