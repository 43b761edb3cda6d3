package mr

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

// The counters that every job has.
const inputCounter, outputCounter = "input_records", "output_records"

// task is a running task, and the record that it is at.
type task struct {
	*kernel.Task
	plan *Plan

	batch kernel.Batch
	text  []byte // the copy of the batch that strings were made of
	given bool   // batches need no copy
	at    int    // in the batch, or -1 for all of it
	key   func() kernel.Key
	keys  int64 // how many it has had

	counted int64 // the offset up to which the batch's lines have been counted
	lines   int

	sampling bool // only the start of the split is wanted
	textRead int

	strings slab
	locals  []interface{ isLocal() }
}

// check ends the task if the engine wants that.
func (t *task) check() {
	t.Watch.Answer()
	abandon(context.Cause(t.Context))
	if t.Shuffle != nil {
		if err := t.Shuffle.Err(); err != nil {
			abandon(err)
		}
	}
}

// explain says in a fault which record or key the task is at.
func (t *task) explain(err *error) {
	if fault, ok := errors.AsType[*kernel.Fault](*err); ok {
		if t.batch.Source != nil && t.at >= 0 {
			fault.At = new(t.batch.Offset + int64(t.at))
		} else if t.key != nil {
			fault.Key = new(t.key())
		}
	}
}

// Task is what a step can do beside emitting. It is part of every [Out].
type Task struct {
	running *task
	quiet   bool // the step counts in another stage
	step    uint64
	stream  stream
}

// InTask is a [Task], or any [Out].
type InTask interface{ task() *Task }

func (t *Task) task() *Task { return t }

// Count adds to one of the job's counters. Each task counts once, however often it runs.
func (t *Task) Count(name string, n int64) {
	if t.quiet {
		return
	}
	if t.running.Counters == nil {
		t.running.Counters = map[string]int64{}
	}
	counters := t.running.Counters
	before := len(counters)
	if counters[name] += n; len(counters) > before {
		if err := kernel.CheckCounters(counters); err != nil {
			fail(err)
		}
	}
}

// Log adds a line to the job's log, as printing does. Only a task's first few are kept.
func (t *Task) Log(line string) {
	if !t.quiet && t.running.Log != nil {
		t.running.Log(strings.Clone(line))
	}
}

// FileName returns the path of the file that the current record is from. It is "" past a shuffle.
func (t *Task) FileName() string {
	if !t.running.may(UsesFileNames) {
		fail(errors.New("a job that uses file names must say so: p.Deterministic(mr.UsesFileNames)"))
	}
	if source := t.running.batch.Source; source != nil {
		return strings.TrimPrefix(source.File, "shoal:")
	}
	return ""
}

func (t *task) may(use Use) bool {
	graph := &t.plan.program.Plan
	return !graph.Deterministic || graph.Uses&use != 0
}

// stream is one step's random numbers for one record.
type stream struct {
	*rand.Rand
	source rand.PCG
	record [3]int64
}

// place returns where in its file the current record starts.
func (t *task) place() int64 {
	at := int64(max(t.at, 0))
	if t.batch.Source.Stretches == nil {
		return t.batch.Offset + at
	}
	t.lines, t.counted = t.lines+bytes.Count(t.batch.Text[t.counted:at], []byte("\n")), at
	return t.batch.Offset + at + int64(t.batch.Source.Dropped(t.batch.Line+t.lines))
}

// Rand returns the current record's or key's own random numbers. They follow from --seed, the
// step, and the record's place in the input or the key, whichever task has it. Past a [Sort] or
// a [Combine], and in [Plan.Text], they also depend on how the input is divided.
func (t *Task) Rand() *rand.Rand {
	r, s := t.running, &t.stream
	if !r.may(UsesRandom) {
		fail(errors.New("a job that uses random numbers must say so: p.Deterministic(mr.UsesRandom)"))
	}
	record := [3]int64{-1, int64(r.Index), r.keys}
	if r.batch.Source != nil {
		record = [3]int64{int64(r.batch.Source.Ordinal), r.place(), 0}
	}
	if s.Rand != nil && record == s.record {
		return s.Rand
	}
	graph := &r.plan.program.Plan
	major, minor := uint64(record[0]), uint64(record[1])
	if r.key != nil {
		key := r.key()
		if major, minor = math.MaxUint64, kernel.Hash(key.Bytes); !key.Alone {
			minor += scramble(uint64(r.Index)<<40 + uint64(r.keys))
		}
	}
	major = scramble(scramble(scramble(graph.Code.Seed)+t.step) + major)
	minor = scramble(major + minor)
	if s.source.Seed(scramble(major^minor), minor); s.Rand == nil {
		s.Rand = rand.New(&s.source)
	}
	s.record = record
	return s.Rand
}

// scramble is SplitMix64, so that near seeds give unrelated streams.
func scramble(z uint64) uint64 {
	z += 0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// Local is a value that each task has for itself.
type Local[T any] struct{ setup func(*Task) (T, error) }

// Setup returns a value that each task makes once, when one of its steps first gets it.
func Setup[T any](setup func(*Task) (T, error)) *Local[T] { return &Local[T]{setup} }

// Get returns the running task's value.
func (l *Local[T]) Get(in InTask) T {
	t := in.task()
	for _, made := range t.running.locals {
		if made, ok := made.(*local[T]); ok && made.of == l {
			return made.value
		}
	}
	value, err := l.setup(t)
	if err != nil {
		failIn(l.setup, err)
	}
	t.running.locals = append(t.running.locals, &local[T]{l, value})
	return value
}

type local[T any] struct {
	of    *Local[T]
	value T
}

func (*local[T]) isLocal() {}
