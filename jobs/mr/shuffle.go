package mr

import (
	"math/bits"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Left to the plan, a partition gets about as much input as sorts fastest, up
// to a number of partitions past which a map's segments would be too small.
const (
	sortedPerPartition  = 8 << 20
	groupedPerPartition = 16 << 20
	manyPartitions      = 256
	hugePerPartition    = 256 << 20
	mostPartitions      = 2048
)

func (p *Plan) partitions(perPartition int64) int {
	shape := p.graph.Shape
	if shape.Reducers != 0 {
		return shape.Reducers
	}
	n := min(shape.Bytes/perPartition+1, manyPartitions)
	return int(min(max(n, shape.Bytes/hugePerPartition), mostPartitions))
}

// hashedPartitions rounds up to a power of two, so that the maps' results stay of use
// while the input grows.
func (p *Plan) hashedPartitions(perPartition int64) int {
	if p.graph.Shape.Reducers != 0 {
		return p.graph.Shape.Reducers
	}
	return 1 << bits.Len(uint(p.partitions(perPartition)-1))
}

// shuffle ends a stage with the given code, and returns the stage that reads it.
func (p *Plan) shuffle(stage plan.Stage, partitions int, run func(*task)) plan.Stage {
	stage.Writes, stage.Partitions = plan.Shuffle, partitions
	from := p.add(stage, func(t *task) error {
		run(t)
		return t.err
	})
	return plan.Stage{Name: "reduce", Tasks: partitions, Reads: plan.Partition, From: from}
}

// pairCodec encodes and decodes the pairs of one Data.
type pairCodec[K, V any] struct {
	key   codec[K]
	value codec[V]
}

func pairCodecFor[K, V any](in Data[K, V]) pairCodec[K, V] {
	return pairCodec[K, V]{codecFor[K](in.plan), codecFor[V](in.plan)}
}

// encoded feeds in's pairs to emit as bytes.
func (c pairCodec[K, V]) encoded(t *task, in Data[K, V], emit func(key, value []byte)) {
	var keyScratch, valueScratch scratch
	in.feed(t, func(key K, value V) { emit(c.key.encode(&keyScratch, key), c.value.encode(&valueScratch, value)) })
}

// sortedInput reads a task's partition.
type sortedInput struct {
	*kernel.Records
	task *task
}

func (t *task) sorted() *sortedInput { return &sortedInput{Records: t.Sorted, task: t} }

func (s *sortedInput) next() bool {
	if !s.task.stepping() {
		return false
	}
	if s.Next() {
		return true
	}
	s.task.fail(s.Err())
	return false
}
