package mr

import (
	"iter"
	"runtime/debug"
	"slices"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// None is the value of records that are not pairs.
type None struct{}

// Pair is two things together.
type Pair[K, V any] struct {
	Key   K
	Value V
}

// Data is a collection of pairs, spread over the tasks of a stage. Plain records are
// pairs whose value is [None].
type Data[K, V any] struct {
	flow
	feed      func(t *task, emit func(K, V))
	partition func(key K, partitions int) int
	folder    string
	cached    bool     // it is just what its stage reads
	lines     bool     // it is just its stage's keys, as they are encoded
	sum       plan.Sum // or those with the sums of their values
	sides     []int    // broadcasts for the next step, though that be past a shuffle
}

// flow is a stage so far: what it reads, and its steps. What it writes is up to its consumer.
type flow struct {
	plan  *Plan
	stage plan.Stage
	steps []*step
}

const inputStep = "input"

type step struct {
	name   string
	number uint64
	counts int    // in this stage, the first to run it
	place  string // in the job's code, unless it only reads the input
}

// Out takes the pairs that a step produces.
type Out[K, V any] struct {
	emit func(K, V)
	Task
}

// Emit passes a pair on. The step may reuse what it has passed once Emit returns,
// unless the next step keeps that, as [Combine] does.
func (o *Out[K, V]) Emit(key K, value V) { o.emit(key, value) }

// then adds a step to a flow.
func then[K, V any](f flow, name string, run func(t *task, out *Out[K, V])) Data[K, V] {
	f.plan.steps++
	s := &step{name: name, number: f.plan.steps, counts: -1}
	if module := f.plan.program.Plan.Code.Module; module != "" && name != inputStep {
		caller := kernel.Fault{Trace: string(debug.Stack())}
		caller.Locate(module)
		s.place = caller.Where
	}
	f.steps = append(slices.Clip(f.steps), s)
	return Data[K, V]{flow: f, feed: func(t *task, emit func(K, V)) {
		out := &Out[K, V]{emit, Task{running: t, quiet: s.counts != t.Stage, step: s.number}}
		if t.Tracing && !out.quiet {
			out.emit = traced(t, s.name, emit)
		}
		run(t, out)
	}}
}

// traced notes what a step gives. Steps start from the last, so each goes in front.
func traced[K, V any](t *task, name string, emit func(K, V)) func(K, V) {
	const most = 5
	trace, text := &kernel.Step{Name: name}, shown[K, V]()
	t.Steps = slices.Insert(t.Steps, 0, trace)
	return func(key K, value V) {
		if trace.Records++; len(trace.First) < most {
			trace.First = append(trace.First, text(key, value))
		}
		emit(key, value)
	}
}

// Called renames the last step, for "shoal try".
func (in Data[K, V]) Called(name string) Data[K, V] {
	in.steps[len(in.steps)-1].name = name
	return in
}

// Map calls fn for each record.
func Map[T, K, V any](in Data[T, None], fn func(record T, out *Out[K, V]) error) Data[K, V] {
	in.unpartitioned("Map")
	return then(in.flow, "map", func(t *task, out *Out[K, V]) {
		in.feed(t, func(record T, _ None) {
			if err := fn(record, out); err != nil {
				failIn(fn, err)
			}
		})
	})
}

// MapPairs calls fn for each pair.
func MapPairs[K, V, K2, V2 any](in Data[K, V], fn func(key K, value V, out *Out[K2, V2]) error) Data[K2, V2] {
	in.unpartitioned("MapPairs")
	return then(in.flow, "map", func(t *task, out *Out[K2, V2]) {
		in.feed(t, func(key K, value V) {
			if err := fn(key, value, out); err != nil {
				failIn(fn, err)
			}
		})
	})
}

// MapTask calls fn once for each task, with all its pairs, so that it can set things up
// before them and emit more after. The pairs can be ranged over once.
func MapTask[K, V, K2, V2 any](in Data[K, V], fn func(pairs iter.Seq2[K, V], out *Out[K2, V2]) error) Data[K2, V2] {
	in.unpartitioned("MapTask")
	return then(in.flow, "map", func(t *task, out *Out[K2, V2]) {
		wanted := true
		err := fn(func(yield func(K, V) bool) {
			if wanted {
				in.feed(t, func(key K, value V) { wanted = wanted && yield(key, value) })
			}
			wanted = false
		}, out)
		if err != nil {
			failIn(fn, err)
		}
	})
}

// Filter keeps the records for which keep is true.
func Filter[T any](in Data[T, None], keep func(record T) bool) Data[T, None] {
	return FilterPairs(in, func(record T, _ None) bool { return keep(record) })
}

// FilterPairs keeps the pairs for which keep is true.
func FilterPairs[K, V any](in Data[K, V], keep func(key K, value V) bool) Data[K, V] {
	return then(in.flow, "filter", func(t *task, out *Out[K, V]) {
		in.feed(t, func(key K, value V) {
			if keep(key, value) {
				out.emit(key, value)
			}
		})
	}).PartitionBy(in.partition)
}
