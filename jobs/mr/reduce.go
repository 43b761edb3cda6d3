package mr

import (
	"errors"
	"sync"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

// Values streams one key's values, in the order of the input. There may be
// more of them than fit in memory.
type Values[V any] struct {
	input   *sortedInput
	decode  func([]byte, *slab) V
	strings slab
	key     []byte
	fresh   bool // the current record has not been handed out
	more    bool // there is a current record
	ended   bool // it belongs to the next key
}

// Next moves to the next value, and reports whether there is one.
func (v *Values[V]) Next() bool {
	if v.fresh {
		v.fresh = false
		return true
	}
	if !v.ended {
		v.more = v.input.next()
		v.ended = !v.more || string(v.input.Key) != string(v.key)
	}
	return !v.ended
}

// Value returns the current value.
func (v *Values[V]) Value() V { return v.decode(v.input.Value, &v.strings) }

// groups calls fn for each key of the task's partition.
func (c pairCodec[K, V]) groups(t *task, fn func(K, *Values[V])) {
	values := &Values[V]{input: t.sorted(), decode: c.value.decode}
	for values.more = values.input.next(); values.more && t.err == nil; {
		values.key, values.fresh, values.ended = append(values.key[:0], values.input.Key...), true, false
		key := c.key.decode(values.key, &values.strings)
		if t.Watch.Careful {
			t.Watch.Enter(kernel.Place{}, c.key.appendText(nil, key))
		}
		fn(key, values)
		for values.Next() { // skips the values that fn left
		}
	}
}

// Reduce calls fn once for each key, with all its values. Within a part of the
// output, keys come in order. fn is never used as a combiner; see Fold.
func Reduce[K, V, K2, V2 any](in Data[K, V], fn func(key K, values *Values[V], out *Out[K2, V2]) error) Data[K2, V2] {
	c, partitions := pairCodecFor(in), in.plan.hashedPartitions(sortedPerPartition)
	stage := in.plan.shuffle(in.stage, partitions, func(t *task) {
		c.encoded(t, in, func(key, value []byte) { t.Shuffle.AddHashed(kernel.Hash(key), key, value) })
	})
	return Data[K2, V2]{in.plan, stage, func(t *task, emit func(K2, V2)) {
		out := &Out[K2, V2]{emit, t}
		c.groups(t, func(key K, values *Values[V]) { t.blame(fn(key, values, out)) })
	}}
}

// Fold merges each key's values into one. fn must be associative, as it runs in
// the maps too, to shrink the shuffle. It need not be commutative: the earlier
// value comes first.
func Fold[K, V any](in Data[K, V], fn func(earlier, later V) V) Data[K, V] {
	c, partitions := pairCodecFor(in), in.plan.hashedPartitions(groupedPerPartition)
	if c.value.borrowed {
		in.plan.Fail(errors.New("a fold keeps its values, so they cannot be []byte; use string"))
	}
	tables := sync.Pool{New: func() any { return kernel.NewTable(fn) }}
	stage := in.plan.shuffle(in.stage, partitions, func(t *task) {
		var keyScratch, valueScratch scratch
		table := tables.Get().(*kernel.Table[V])
		table.Into(func(key []byte, hash uint64, value V) {
			t.Shuffle.AddHashed(hash, key, c.value.encode(&valueScratch, value))
		})
		add, isBytes := any(table.Add).(func(K, V)) // saves two calls a pair on the hottest path
		if !isBytes {
			add = func(key K, value V) { table.Add(c.key.encode(&keyScratch, key), value) }
		}
		in.feed(t, add)
		table.Flush()
		table.Into(nil)
		tables.Put(table)
	})
	return Data[K, V]{in.plan, stage, func(t *task, emit func(K, V)) {
		c.groups(t, func(key K, values *Values[V]) {
			values.Next()
			total := values.Value()
			for values.Next() {
				total = fn(total, values.Value())
			}
			emit(key, total)
		})
	}}
}

// Sum adds two numbers, for use with Fold.
func Sum[V int | int64 | uint64 | float64](a, b V) V { return a + b }
