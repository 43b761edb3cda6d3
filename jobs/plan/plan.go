// Package plan is the stage graph that every kind of job compiles to. It
// imports only the standard library.
//
// A plan depends on the job's code and input alone, never on the cluster, so
// that a job's output is the same wherever it runs.
package plan

import (
	"errors"
	"fmt"
	"slices"
)

// Version changes whenever peers of two releases could not share a job.
const Version = 1

// MaxPartitions is the most partitions in a shuffle.
const MaxPartitions = 1 << 14

// Code names a job's program.
type Code struct {
	Builtin string
	Params  map[string]string
}

// Shape is what planning knows of a job's input and options.
type Shape struct {
	Splits   int
	Bytes    int64 // an estimate, once unpacked
	Reducers int   // 0 leaves the choice to the plan
}

// Source is what a stage's tasks read.
type Source uint8

// The sources.
const (
	Splits    Source = iota + 1 // one split of the input each
	Samples                     // the start of evenly spaced splits
	Partition                   // one partition of a shuffle each, sorted by key
)

// Sink is what a stage's tasks write.
type Sink uint8

// The sinks.
const (
	Shuffle Sink = iota + 1 // partitioned records, for later stages
	Files                   // one part of the job's output each
)

// Stage is a set of tasks that run the same code.
type Stage struct {
	Name  string
	Tasks int

	Reads Source
	From  int // the stage whose partitions are read
	// Broadcasts are stages with one partition, which every task gets whole.
	Broadcasts []int

	Writes     Sink
	Partitions int

	// Positional is set if a task's result depends on where in the input its split
	// is, or on the input's shape.
	Positional bool
}

// Needs returns the stages that must be done before this one can run.
func (s Stage) Needs() []int {
	if s.Reads == Partition {
		return append([]int{s.From}, s.Broadcasts...)
	}
	return s.Broadcasts
}

// Plan is a job's stages, each after those that it needs. The last writes the output.
type Plan struct {
	Version int
	Code    Code
	Shape   Shape
	Stages  []Stage
	// Deterministic is set if the same input always gives a task the same result.
	Deterministic bool
}

// SplitOf returns the split that a task of the stage reads, if it reads one.
func (p Plan) SplitOf(stage, task int) (split int, ok bool) {
	s := p.Stages[stage]
	return int(int64(task) * int64(p.Shape.Splits) / int64(max(s.Tasks, 1))), s.Reads != Partition
}

// Parts returns the number of files in the output.
func (p Plan) Parts() int { return p.Stages[len(p.Stages)-1].Tasks }

// Has reports whether the plan has such a task.
func (p Plan) Has(stage, task int) bool {
	return stage >= 0 && stage < len(p.Stages) && task >= 0 && task < p.Stages[stage].Tasks
}

// Validate reports whether the stages fit together.
func (p Plan) Validate() error {
	if len(p.Stages) == 0 {
		return errors.New("the job writes no output")
	}
	for i, s := range p.Stages {
		shuffles := func(stage, partitions int) bool {
			return stage >= 0 && stage < i && p.Stages[stage].Writes == Shuffle && p.Stages[stage].Partitions == partitions
		}
		switch {
		case (s.Writes == Files) != (i == len(p.Stages)-1):
			return errors.New("a job must write its output once, as its last step")
		case s.Writes == Shuffle && (s.Partitions < 1 || s.Partitions > MaxPartitions):
			return fmt.Errorf("the number of reducers must be from 1 to %d", MaxPartitions)
		case s.Reads == Partition && !shuffles(s.From, s.Tasks),
			s.Reads == Splits && s.Tasks != p.Shape.Splits,
			s.Reads == Samples && s.Tasks > p.Shape.Splits,
			slices.ContainsFunc(s.Broadcasts, func(b int) bool { return !shuffles(b, 1) }):
			return fmt.Errorf("stage %d (%s) does not fit what it reads", i, s.Name)
		}
	}
	return nil
}
