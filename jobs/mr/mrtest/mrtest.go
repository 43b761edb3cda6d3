// Package mrtest runs a job within a test: in memory, with no peer and no sandbox.
//
//	func TestJob(t *testing.T) {
//		got, err := mrtest.Text(job, "one fish two fish\n")
//		if err != nil || got != "fish\t2\none\t1\ntwo\t1\n" {
//			t.Errorf("got %q, %v", got, err)
//		}
//	}
package mrtest

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/rehearse"
	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/plan"
)

// File is a file of an input. Each is read by a task of its own.
type File struct{ Name, Content string }

// Case is what a job is given, as the flags of "shoal run" would give it.
type Case struct {
	Inputs    [][]File
	Params    map[string]string
	SideFiles map[string]string
	Seed      uint64
	Reducers  int

	Format, OutputFormat string
}

// Result is what a job has made.
type Result struct {
	Text     string            // all its parts, as "shoal run" would print them
	Files    map[string]string // by their paths in the output
	Counters map[string]int64
	Log      []string
}

// Text runs a job on a text for each of its inputs, and returns its parts.
func Text(job func(*mr.Plan), inputs ...string) (string, error) {
	var c Case
	for i, text := range inputs {
		c.Inputs = append(c.Inputs, []File{{fmt.Sprint("input", i), text}})
	}
	result, err := Run(job, c)
	return result.Text, err
}

// Run runs a job on a case. If the job panics, the error has the stack.
func Run(job func(*mr.Plan), c Case) (result Result, err error) {
	defer func() {
		if fault, ok := errors.AsType[*kernel.Fault](err); ok && fault.Trace != "" {
			err = fmt.Errorf("%w\n\n%s", err, fault.Trace)
		}
	}()
	given, err := c.prepare(job)
	if err != nil {
		return result, err
	}
	program, err := mr.Compile(job, given.Code, given.Shape, given.ReadFile)
	if err != nil {
		return result, err
	}
	made, err := rehearse.Run(context.Background(), program, given, rehearse.Options{Log: func(line string) { result.Log = append(result.Log, line) }})
	result.Text, result.Files, result.Counters = string(made.Text()), map[string]string{}, made.Counters
	for _, f := range made.Files {
		result.Files[f.Name] = string(f.Data)
	}
	return result, err
}

func (c Case) prepare(job func(*mr.Plan)) (*rehearse.Case, error) {
	given := &rehearse.Case{Files: map[string][]byte{}, Shape: plan.Shape{Reducers: c.Reducers}}
	given.Code = plan.Code{Name: "the job", Params: c.Params, Files: map[string]plan.Hash{}, Seed: c.Seed, Format: c.Format, Output: c.OutputFormat}
	for name, content := range c.SideFiles {
		given.Files[name], given.Code.Files[name] = []byte(content), "in memory"
	}
	if err := format.AddTexts(given.Files); err != nil {
		return nil, err
	}
	described, err := mr.Compile(job, given.Code, given.Shape, given.ReadFile)
	if err != nil {
		return nil, err
	} else if len(c.Inputs) != len(described.Plan.Formats) {
		return nil, fmt.Errorf("the job reads %d inputs, and is given %d", len(described.Plan.Formats), len(c.Inputs))
	}
	for i, files := range c.Inputs {
		size := plan.Input{Splits: len(files)}
		for _, f := range files {
			split, err := format.FirstRecords([][]format.Stream{{format.TextStream(f.Name, f.Content)}}, described.Plan.Formats[i:], math.MaxInt)
			if err != nil {
				return nil, err
			}
			for _, batch := range split[0] {
				batch.Source.Ordinal = len(given.Splits)
			}
			given.Splits, size.Bytes = append(given.Splits, split[0]), size.Bytes+int64(len(f.Content))
		}
		given.Shape.Inputs = append(given.Shape.Inputs, size)
	}
	return given, nil
}
