package mr

import (
	"errors"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// combiner folds each key's values within a task.
type combiner[K, V any] struct {
	keys   codec[K]
	tables sync.Pool
}

func newCombiner[K, V any](fn func(V, V) V) *combiner[K, V] {
	if isBytes(reflect.TypeFor[V]()) {
		fail(errors.New("a fold keeps its values, so they cannot be []byte; use string"))
	}
	return &combiner[K, V]{keys: codecFor[K](), tables: sync.Pool{New: func() any { return kernel.NewTable(fn) }}}
}

// run gives emit each encoded key with its hash, and again only if there are very many.
func (c *combiner[K, V]) run(t *task, in Data[K, V], emit func(key []byte, hash uint64, value V)) {
	encode := c.keys.encoder()
	t.Combined = true
	if t.Uncombined {
		in.feed(t, func(key K, value V) { emit(encode(key), kernel.Hash(encode(key)), value) })
		return
	}
	table := c.tables.Get().(*kernel.Table[V])
	table.Into(emit)
	switch c.keys.raw { // these save two calls a pair on the hottest path
	case reflect.Slice:
		in.feed(t, as[func(K, V)](table.Add))
	case reflect.String:
		in.feed(t, as[func(K, V)](func(key string, value V) {
			// The table is faster when it may read past a key's end, as it can within the batch.
			start := unsafe.StringData(key)
			if at := uintptr(unsafe.Pointer(start)) - uintptr(unsafe.Pointer(unsafe.SliceData(t.text))); at < uintptr(len(t.text)) {
				table.Add(t.text[at:][:len(key)], value)
			} else {
				table.Add(unsafe.Slice(start, len(key)), value)
			}
		}))
	default:
		in.feed(t, func(key K, value V) { table.Add(encode(key), value) })
	}
	table.Flush()
	table.Into(nil)
	c.tables.Put(table)
}

// Fold merges each key's values into one. fn must be associative, as it runs in
// the maps too, to shrink the shuffle. It need not be commutative: the earlier
// value comes first.
func Fold[K, V any](in Data[K, V], fn func(earlier, later V) V) Data[K, V] {
	combining, c, partitions := newCombiner[K](fn), pairCodecFor[K, V](), in.plan.shape().HashedPartitions(plan.GroupedPerPartition)
	in.stage.Sum = stockSum(in, fn)
	grouped := in.shuffle(partitions, func(t *task) {
		if t.SendAddends {
			sendAddends(t, in)
			return
		}
		encode, partitionOf := c.value.encoder(), in.partitioner(t, c.key, partitions)
		combining.run(t, owned(in, c.value), func(key []byte, hash uint64, value V) { t.Shuffle.Add(partitionOf(key, hash), key, encode(value)) })
	})
	folded := c.folded(fn)
	result := then(grouped, "fold", func(t *task, out *Out[K, V]) { folded(t, out.emit) })
	result.lines, result.sum = in.stage.Sum != plan.NoSum, in.stage.Sum
	return result
}

// folded returns the feed of a task's partition with each key's values merged.
func (c pairCodec[K, V]) folded(fn func(V, V) V) func(*task, func(K, V)) {
	return func(t *task, emit func(K, V)) {
		values, decode := &group{task: t}, c.value.decoder(&t.strings)
		eachKey(values, c.key, func(key K) {
			values.Next()
			total := decode(values.value)
			for values.Next() {
				total = fn(total, decode(values.value))
			}
			emit(key, total)
		})
	}
}

// owned copies values that point to other memory, which a step may reuse and a fold may change.
func owned[K, V any](in Data[K, V], c codec[V]) Data[K, V] {
	if feed := in.feed; points(reflect.TypeFor[V]()) {
		in.feed = func(t *task, emit func(K, V)) {
			encode, decode := c.encoder(), c.decoder(&t.strings)
			feed(t, func(key K, value V) { emit(key, decode(encode(value))) })
		}
	}
	return in
}

func points(t reflect.Type) bool {
	switch kind := t.Kind(); {
	case kind == reflect.Array:
		return points(t.Elem())
	case kind == reflect.Struct && !t.ConvertibleTo(timeType):
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return points(f.Type) })
	default:
		return kind == reflect.Slice || kind == reflect.Pointer
	}
}

// Combine is the first half of [Fold]: it merges values within each task, and shuffles nothing,
// so a key may still come many times. Its values may be of any type but []byte. It keeps them
// as they are, so a step must not change what it has passed to it.
func Combine[K, V any](in Data[K, V], fn func(earlier, later V) V) Data[K, V] {
	combining := newCombiner[K](fn)
	return then(in.flow, "combine", func(t *task, out *Out[K, V]) {
		decode := combining.keys.decoder(&t.strings)
		combining.run(t, in, func(key []byte, _ uint64, value V) { out.emit(decode(key), value) })
	}).PartitionBy(in.partition)
}

// Distinct keeps one of each record.
func Distinct[T any](in Data[T, None]) Data[T, None] {
	return Fold(in, func(None, None) None { return None{} }).Called("distinct")
}

// Number is what can be added.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Sum adds two numbers, for use with [Fold]. With string keys it is faster than a function of one's own.
func Sum[V Number](a, b V) V { return a + b }
