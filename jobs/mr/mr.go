// Package mr is the API in which jobs are written.
//
// A job is a function that describes its steps on a Plan:
//
//	func(p *mr.Plan) {
//		words := mr.Map(p.Lines(), func(line string, out *mr.Out[string, int64]) error {
//			for word := range strings.FieldsSeq(line) {
//				out.Emit(word, 1)
//			}
//			return nil
//		})
//		mr.Fold(words, mr.Sum[int64]).Write()
//	}
//
// Steps between two shuffles are fused into one stage, and nothing is allocated
// per record. A step's function runs in many tasks at once, on many peers.
//
// Keys and values may be string, []byte, int, int64, uint64, float64 or None. A
// string that a step is given is safe to keep; a []byte is valid only during
// the call.
package mr

import (
	"bytes"
	"cmp"
	"io"

	"github.com/shoalmr/shoal/jobs/plan"
)

// None is the value of records that are not pairs.
type None struct{}

// Plan collects a job's stages.
type Plan struct {
	graph plan.Plan
	runs  []func(*task) error // one for each stage
	err   error
}

// Param returns the value given with -p NAME=VALUE, or "".
func (p *Plan) Param(name string) string { return p.graph.Code.Params[name] }

// Deterministic promises that the steps give the same output whenever they get the
// same input, which lets later jobs reuse their results.
func (p *Plan) Deterministic() { p.graph.Deterministic = true }

// Fail refuses the job before any work starts.
func (p *Plan) Fail(err error) { p.err = cmp.Or(p.err, err) }

func (p *Plan) add(stage plan.Stage, run func(*task) error) (index int) {
	p.graph.Stages, p.runs = append(p.graph.Stages, stage), append(p.runs, run)
	return len(p.runs) - 1
}

// Data is a collection of pairs, spread over the tasks of a stage.
type Data[K, V any] struct {
	plan  *Plan
	stage plan.Stage // how it is read; what is written is up to its consumer
	feed  func(t *task, emit func(K, V))
}

// Text is the input in batches of whole lines, each ending with one LF. It is
// for steps that scan faster than they could be handed lines.
func (p *Plan) Text() Data[[]byte, None] {
	stage := plan.Stage{Name: "map", Tasks: p.graph.Shape.Splits, Reads: plan.Splits}
	return Data[[]byte, None]{p, stage, func(t *task, emit func([]byte, None)) {
		for t.going() && (!t.sampling || t.textRead < sampleBytes) {
			batch, err := t.Text.Next()
			if err != nil {
				if err != io.EOF { //nolint:errorlint // only a bare EOF is an end
					t.fail(err)
				}
				return
			}
			// A sample ends on the same line, however the batches fall.
			if last := sampleBytes - t.textRead - 1; t.sampling && last < len(batch) {
				batch = batch[:last+bytes.IndexByte(batch[last:], '\n')+1]
			}
			t.textRead += len(batch)
			t.feedLines(batch, emit)
		}
	}}
}

// ByteLines is the input's lines, without their endings.
func (p *Plan) ByteLines() Data[[]byte, None] {
	return Map(p.Text(), func(batch []byte, out *Out[[]byte, None]) error {
		for len(batch) > 0 {
			end := bytes.IndexByte(batch, '\n')
			out.Emit(batch[:end], None{})
			batch = batch[end+1:]
		}
		return nil
	})
}

// Lines is ByteLines as strings, which costs a copy but lets them be kept.
func (p *Plan) Lines() Data[string, None] {
	lines := p.ByteLines()
	return Data[string, None]{p, lines.stage, func(t *task, emit func(string, None)) {
		var strings slab
		lines.feed(t, func(line []byte, _ None) { emit(strings.keep(line), None{}) })
	}}
}

// Out takes the pairs that a step produces.
type Out[K, V any] struct {
	emit func(K, V)
	task *task
}

// Emit passes a pair on. The step may reuse a []byte once Emit returns.
func (o *Out[K, V]) Emit(key K, value V) { o.emit(key, value) }

// Count adds to one of the job's counters. Each task counts once, however often it runs.
func (o *Out[K, V]) Count(name string, n int64) { o.task.count(name, n) }

// Log adds a line to the job's log. Only a task's first few are kept.
func (o *Out[K, V]) Log(line string) { o.task.log(line) }

// Map calls fn for each record.
func Map[T, K, V any](in Data[T, None], fn func(record T, out *Out[K, V]) error) Data[K, V] {
	return Data[K, V]{in.plan, in.stage, func(t *task, emit func(K, V)) {
		out := &Out[K, V]{emit, t}
		in.feed(t, func(record T, _ None) {
			if t.stepping() {
				t.blame(fn(record, out))
			}
		})
	}}
}

// MapPairs calls fn for each pair.
func MapPairs[K, V, K2, V2 any](in Data[K, V], fn func(key K, value V, out *Out[K2, V2]) error) Data[K2, V2] {
	return Data[K2, V2]{in.plan, in.stage, func(t *task, emit func(K2, V2)) {
		out := &Out[K2, V2]{emit, t}
		in.feed(t, func(key K, value V) {
			if t.stepping() {
				t.blame(fn(key, value, out))
			}
		})
	}}
}
