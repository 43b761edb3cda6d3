package mr

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/ordered"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Values streams one key's values, in the order of the input. There may be
// more of them than fit in memory.
type Values[V any] struct {
	*group
	decode func([]byte) V
}

// Value returns the current value.
func (v *Values[V]) Value() V { return v.decode(v.value) }

// All yields the values that are left.
func (v *Values[V]) All() iter.Seq[V] {
	return func(yield func(V) bool) {
		for v.Next() {
			if !yield(v.Value()) {
				return
			}
		}
	}
}

// group walks a task's partition, a key at a time.
type group struct {
	task       *task
	key, value []byte
	// sorted is set if a record's key is the real one, escaped, and then the value. The
	// record's own value says where they meet.
	sorted bool
	fresh  bool // the current record has not been handed out
	more   bool // there is a current record
	ended  bool // it belongs to the next key
}

func (g *group) advance() (key []byte) {
	if g.more = g.task.nextRecord(); !g.more {
		return nil
	}
	if key, g.value = g.task.Sorted.Key, g.task.Sorted.Value; g.sorted {
		size, _ := binary.Uvarint(g.value)
		key, g.value = key[:size], key[size:]
	}
	return key
}

// Next moves to the next value, and reports whether there is one.
func (g *group) Next() bool {
	if g.fresh {
		g.fresh = false
		return true
	}
	if !g.ended {
		key := g.advance()
		g.ended = !g.more || string(key) != string(g.key)
	}
	return !g.ended
}

// eachKey calls fn for each key of the task's partition.
func eachKey[K any](g *group, keys codec[K], fn func(K)) {
	t, decode, text := g.task, keys.decoder(&g.task.strings), shown[K, None]()
	if plain := decode; g.sorted {
		decode = func(data []byte) K {
			data, _ = ordered.String(data)
			return plain(data)
		}
	}
	t.key = func() kernel.Key {
		return kernel.Key{Bytes: slices.Clone(g.key), Whole: !g.sorted, Alone: true, Text: text(decode(g.key), None{})}
	}
	for g.advance(); g.more; {
		key := t.Sorted.Key
		if g.sorted {
			key = key[:len(key)-len(g.value)]
		}
		g.key, g.fresh, g.ended = append(g.key[:0], key...), true, false
		t.enterKey()
		fn(decode(g.key))
		for g.Next() { // skips the values that fn left
		}
	}
	t.key = nil
}

// Reduce calls fn once for each key, with all its values. Within a part of the
// output, keys come in order. fn is never used as a combiner; see [Fold].
func Reduce[K, V, K2, V2 any](in Data[K, V], fn func(key K, values *Values[V], out *Out[K2, V2]) error) Data[K2, V2] {
	return reduce(in, false, fn)
}

// ReduceSorted is [Reduce] with each key's values in order, which is known as a secondary
// sort. To order them by a field, put it first in their struct.
func ReduceSorted[K, V, K2, V2 any](in Data[K, V], fn func(key K, values *Values[V], out *Out[K2, V2]) error) Data[K2, V2] {
	return reduce(in, true, fn)
}

func reduce[K, V, K2, V2 any](in Data[K, V], sorted bool, fn func(K, *Values[V], *Out[K2, V2]) error) Data[K2, V2] {
	c, partitions := pairCodecFor[K, V](), in.plan.shape().HashedPartitions(plan.SortedPerPartition)
	grouped := in.shuffled(partitions, func(t *task) {
		var both, size []byte
		partitionOf := in.partitioner(t, c.key, partitions)
		c.encoded(t, in, func(key, value []byte) {
			partition := partitionOf(key, kernel.Hash(key))
			if sorted {
				both = ordered.AppendString(both[:0], as[string](key))
				size = binary.AppendUvarint(size[:0], uint64(len(both)))
				both = append(both, value...)
				key, value = both, size
			}
			t.Shuffle.Add(partition, key, value)
		})
	})
	return then(grouped, "reduce", func(t *task, out *Out[K2, V2]) {
		values := &Values[V]{&group{task: t, sorted: sorted}, c.value.decoder(&t.strings)}
		eachKey(values.group, c.key, func(key K) {
			if err := fn(key, values, out); err != nil {
				failIn(fn, err)
			}
		})
	})
}
