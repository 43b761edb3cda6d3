package mr

import (
	"fmt"
	"slices"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// shuffle ends a flow's stage with the given code, and returns the flow that reads it.
func (f flow) shuffle(partitions int, run func(*task)) flow {
	f.stage.Writes, f.stage.Partitions = plan.Shuffle, partitions
	from := f.plan.add(f, run)
	return flow{plan: f.plan, stage: plan.Stage{Name: "reduce", Tasks: partitions, Reads: plan.Partition, From: []int{from}}}
}

// shuffled is flow.shuffle for a step that may use the broadcasts that its input was given.
func (in Data[K, V]) shuffled(partitions int, run func(*task)) flow {
	f := in.shuffle(partitions, run)
	f.stage.Broadcasts = slices.Clone(in.sides)
	return f
}

// PartitionBy chooses the partition, and so the part of the output, in which the next
// [Reduce], [ReduceSorted], [Fold] or [Distinct] gets each key. fn returns a number from 0
// to partitions-1, the same each time. --reducers says how many there are.
func (in Data[K, V]) PartitionBy(fn func(key K, partitions int) int) Data[K, V] {
	in.partition = fn
	return in
}

// partitioner returns a task's way from an encoded key, and its hash, to its partition.
func (in Data[K, V]) partitioner(t *task, keys codec[K], partitions int) func(key []byte, hash uint64) int {
	if in.partition == nil {
		return func(_ []byte, hash uint64) int { return kernel.HashPartition(hash, partitions) }
	}
	decode := keys.decoder(&t.strings)
	return func(key []byte, _ uint64) int {
		partition := in.partition(decode(key), partitions)
		if partition < 0 || partition >= partitions {
			failIn(in.partition, fmt.Errorf("PartitionBy gave %d, and there are %d partitions", partition, partitions))
		}
		return partition
	}
}

// unpartitioned refuses data for a step that changes its keys, or places them itself.
func (in Data[K, V]) unpartitioned(step string) {
	if in.partition != nil {
		fail(fmt.Errorf("%s would ignore PartitionBy, which goes just before Reduce, ReduceSorted, Fold or Distinct", step))
	}
}

// pairCodec encodes and decodes the pairs of one Data.
type pairCodec[K, V any] struct {
	key   codec[K]
	value codec[V]
}

func pairCodecFor[K, V any]() pairCodec[K, V] { return pairCodec[K, V]{codecFor[K](), codecFor[V]()} }

// encoded feeds in's pairs to emit as bytes.
func (c pairCodec[K, V]) encoded(t *task, in Data[K, V], emit func(key, value []byte)) {
	keys, values := c.key.encoder(), c.value.encoder()
	in.feed(t, func(key K, value V) { emit(keys(key), values(value)) })
}

// decoded feeds the task's partition to emit. Each value starts with skip bytes that are not its own.
func (c pairCodec[K, V]) decoded(t *task, skip int, emit func(K, V)) {
	keys, values, text := c.key.decoder(&t.strings), c.value.decoder(&t.strings), shown[K, None]()
	t.key = func() kernel.Key {
		return kernel.Key{Bytes: slices.Clone(t.Sorted.Key), Whole: true, Text: text(keys(t.Sorted.Key), None{})}
	}
	for t.nextRecord() {
		t.enterKey()
		emit(keys(t.Sorted.Key), values(t.Sorted.Value[skip:]))
	}
	t.key = nil
}

func (t *task) enterKey() {
	if t.keys++; t.Careful {
		t.Watch.EnterKey(t.key())
	}
}

func (t *task) nextRecord() bool {
	if t.Watch.Asked() {
		t.check()
	}
	if t.Sorted.Next() {
		return true
	}
	abandon(t.Sorted.Err())
	return false
}
