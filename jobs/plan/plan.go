// Package plan is the stage graph that every kind of job compiles to. It
// imports only the standard library.
//
// A plan depends on the job's code and input alone, never on the cluster, so
// that a job's output is the same wherever it runs.
package plan

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Version changes whenever peers of two releases could not share a job.
const Version = 1

// MaxPartitions is the most partitions in a shuffle.
const MaxPartitions = 1 << 14

// MaxStages is the most stages in a plan.
const MaxStages = 1000

// Shape is what planning knows of a job's input and options.
type Shape struct {
	Inputs   []Input
	Reducers int // 0 leaves the choice to the plan
}

// Input is the size of one of a job's inputs. Its splits follow those of the one before.
type Input struct {
	Splits int
	Bytes  int64 // an estimate, once unpacked
}

// Total returns the size of all the inputs together.
func (s Shape) Total() (total Input) {
	for _, input := range s.Inputs {
		total = Input{total.Splits + input.Splits, total.Bytes + input.Bytes}
	}
	return total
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

// Sum is a way to add up the values of equal keys that the engine knows.
type Sum uint8

// The sums.
const (
	NoSum Sum = iota
	IntSum
	FloatSum
)

// Stage is a set of tasks that run the same code.
type Stage struct {
	Name  string
	Tasks int

	Reads Source
	Input int   // whose splits are read
	From  []int // the stages whose partitions are read; equal keys come in this order
	// Broadcasts are stages with one partition, which every task gets whole.
	Broadcasts []int

	Writes     Sink
	Partitions int
	// Presorted is set if its tasks sort what they shuffle, so that a reducer need only merge.
	Presorted bool
	Folder    string // within the output, for the files
	// Naming is set if a task writes files that it names, in place of one part.
	Naming bool
	// Verbatim is set if a part is just its partition's keys, a line each, which takes none of the job's code.
	Verbatim bool
	// Sum is set if each of those has the sum of its values after it or, in a stage that
	// writes a shuffle, if its combiner is that sum.
	Sum Sum

	// Positional is set if a task's result depends on where in the input its split
	// is, or on the input's shape.
	Positional bool
	// Solo keeps a slow task from getting a second attempt while its first still runs.
	Solo bool
	// Attempts is how often a task may fail before the job does; 0 leaves that to the engine.
	Attempts int
}

// Needs returns the stages that must be done before this one can run.
func (s Stage) Needs() []int { return slices.Concat(s.From, s.Broadcasts) }

// Plan is a job's stages, each after those that it needs.
type Plan struct {
	Version int
	Code    Code
	Shape   Shape
	Formats []Format // of each input
	Stages  []Stage
	// Headed is set if each part that is not empty starts with the same header line.
	Headed bool

	// Deterministic is set if the same input always gives a task the same result, but
	// for what it Uses.
	Deterministic bool
	Uses          Use
}

// Use is something beside its records that a task's result depends on.
type Use uint8

// The uses, which may be combined.
const (
	FileNames Use = 1 << iota
	Random
)

// SplitOf returns the split that a task of the stage reads, if it reads one.
func (p Plan) SplitOf(stage, task int) (split int, ok bool) {
	s := p.Stages[stage]
	if s.Reads == Partition {
		return 0, false
	}
	first := Shape{Inputs: p.Shape.Inputs[:s.Input]}.Total().Splits
	return first + int(int64(task)*int64(p.Shape.Inputs[s.Input].Splits)/int64(max(s.Tasks, 1))), true
}

// Parts returns the number of parts in the output.
func (p Plan) Parts() (n int) {
	for _, s := range p.Stages {
		if s.Writes == Files && !s.Naming {
			n += s.Tasks
		}
	}
	return n
}

// Printable reports whether the output is one run of parts.
func (p Plan) Printable() bool {
	outputs := slices.DeleteFunc(slices.Clone(p.Stages), func(s Stage) bool { return s.Writes != Files })
	return len(outputs) == 1 && !outputs[0].Naming
}

// Has reports whether the plan has such a task.
func (p Plan) Has(stage, task int) bool {
	return stage >= 0 && stage < len(p.Stages) && task >= 0 && task < p.Stages[stage].Tasks
}

// Validate reports whether the stages fit together.
func (p Plan) Validate() error {
	switch {
	case len(p.Stages) > MaxStages:
		return fmt.Errorf("a job may have up to %d stages; run a long loop as several jobs", MaxStages)
	case !slices.ContainsFunc(p.Stages, func(s Stage) bool { return s.Writes == Files }):
		return errors.New("the job writes no output; call Write on its result")
	case len(p.Formats) == 0 || slices.ContainsFunc(p.Formats, func(f Format) bool { return !f.Valid() }):
		return errors.New("the job reads no input in a known format")
	case slices.ContainsFunc(p.Shape.Inputs, func(input Input) bool { return input.Splits < 0 || input.Splits > math.MaxInt32 }):
		return errors.New("an input has an impossible number of splits")
	}
	const longestName = 32
	folders := map[string]bool{}
	for i, s := range p.Stages {
		switch {
		case s.Writes == Files && folders[strings.ToLower(s.Folder)]:
			return errors.New("the job writes twice to one place; give each output its own name with Named")
		case s.Folder != "" && (CheckName(s.Folder) != nil || strings.Contains(s.Folder, "/")):
			return fmt.Errorf("%q cannot be the name of an output", s.Folder)
		case len(s.Name) > longestName:
			return fmt.Errorf("stage %d has too long a name", i)
		case s.Writes != Files && (s.Writes != Shuffle || s.Partitions < 1 || s.Partitions > MaxPartitions):
			return fmt.Errorf("the number of reducers must be from 1 to %d", MaxPartitions)
		case !p.fed(i):
			return fmt.Errorf("stage %d (%s) does not fit what it reads", i, s.Name)
		case s.Writes == Files:
			folders[strings.ToLower(s.Folder)] = true
		}
	}
	return nil
}

func (p Plan) fed(index int) bool {
	s := p.Stages[index]
	shuffle := func(stages []int, partitions int) bool {
		return !slices.ContainsFunc(stages, func(i int) bool {
			return i < 0 || i >= index || p.Stages[i].Writes != Shuffle || p.Stages[i].Partitions != partitions
		})
	}
	switch {
	case !shuffle(s.Broadcasts, 1) || !shuffle(s.From, s.Tasks) || (len(s.From) > 0) != (s.Reads == Partition):
		return false
	case s.Reads == Partition:
		return !s.Verbatim || s.Writes == Files && !s.Naming
	case s.Input < 0 || s.Input >= min(len(p.Shape.Inputs), len(p.Formats)) || s.Tasks < 0 || s.Verbatim:
		return false
	}
	splits := p.Shape.Inputs[s.Input].Splits
	return s.Reads == Splits && s.Tasks == splits || s.Reads == Samples && s.Tasks <= splits
}
