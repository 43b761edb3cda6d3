// Package rehearse runs a compiled job on a little input, in memory and one task at a
// time: to try it, to test it, or under a debugger.
package rehearse

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Case is a job's input, with all else that it is given.
type Case struct {
	Code   plan.Code
	Files  map[string][]byte // side files, by the names that a job asks for
	Shape  plan.Shape
	Splits []kernel.Batches
	// Only, if set, is the one task to run. It reads the first split, or its own records.
	Only *Task
}

// Task is one task of a larger job, with what it reads of earlier stages.
type Task struct {
	Stage, Index int
	Sorted       []byte
	Broadcasts   [][]byte
}

// ReadFile returns a side file.
func (c *Case) ReadFile(name string) ([]byte, error) {
	content, here := c.Files[name]
	if !here {
		return nil, fmt.Errorf("the side file %s was too large to be kept with the record; give it again with --file", path.Base(name))
	}
	return content, nil
}

// Options say how to run a case.
type Options struct {
	Uncombined, Tracing bool
	Log                 func(line string)
	// Timeout, if set, is how long code may take over one record.
	Timeout time.Duration
}

// Result is what a case gave, as far as it got.
type Result struct {
	Files    []*File
	Counters map[string]int64
	Stages   []Stage
	Combined bool // some task has a combiner

	headed bool
}

// File is a file of the output.
type File struct {
	Name string
	Part bool
	Data []byte
}

// Stage is what all the tasks of one stage did.
type Stage struct {
	Took  time.Duration
	Steps []*kernel.Step
}

// Text returns the parts one after another, as they would be printed: a header is not repeated.
func (r Result) Text() (text []byte) {
	var header []byte
	for _, f := range r.Files {
		if !f.Part || len(f.Data) == 0 {
			continue
		}
		text = append(text, bytes.TrimPrefix(f.Data, header)...)
		if r.headed {
			header = f.Data[:bytes.IndexByte(f.Data, '\n')+1]
		}
	}
	return text
}

type rehearsal struct {
	Options
	Result
	program  *kernel.Program
	shuffled [][]partition // by stage
	size     int           // of all that has been written
	names    plan.Names
}

// partition is encoded records.
type partition = []byte

// Run runs a case on the program that was compiled for it.
func Run(ctx context.Context, program *kernel.Program, c *Case, options Options) (Result, error) {
	r := &rehearsal{Options: options, Result: Result{Counters: map[string]int64{}, headed: program.Plan.Headed && program.Plan.Printable()}, program: program, names: plan.Names{}}
	for _, stage := range program.Plan.Stages {
		r.shuffled = append(r.shuffled, make([]partition, stage.Partitions))
	}
	r.Stages = make([]Stage, len(program.Plan.Stages))
	if c.Only != nil {
		err := r.runOnly(ctx, c)
		return r.Result, err
	}
	for s, stage := range program.Plan.Stages {
		for index := range stage.Tasks {
			t, split := Task{Stage: s, Index: index}, kernel.Batches(nil)
			if i, reads := program.Plan.SplitOf(s, index); reads {
				split = c.Splits[i]
			}
			for _, from := range stage.From {
				t.Sorted = append(t.Sorted, r.shuffled[from][index]...)
			}
			for _, from := range stage.Broadcasts {
				t.Broadcasts = append(t.Broadcasts, r.shuffled[from][0])
			}
			if err := r.run(ctx, t, split); err != nil {
				return r.Result, err
			}
		}
	}
	return r.Result, nil
}

func (r *rehearsal) runOnly(ctx context.Context, c *Case) error {
	t, p := *c.Only, r.program.Plan
	if !p.Has(t.Stage, t.Index) || len(p.Stages[t.Stage].Broadcasts) != len(t.Broadcasts) || (p.Stages[t.Stage].Reads == plan.Partition) != (len(c.Splits) == 0) {
		return errors.New("the job's steps have changed since it failed, so that record no longer fits them")
	}
	return r.run(ctx, t, slices.Concat(c.Splits...))
}

func (r *rehearsal) run(ctx context.Context, given Task, split kernel.Batches) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	stage := r.program.Plan.Stages[given.Stage]
	out := &output{rehearsal: r, stage: stage, partitions: r.shuffled[given.Stage]}
	t := &kernel.Task{Context: ctx, Shuffle: out, Output: out, Log: r.Log}
	t.Order = kernel.Order{Stage: given.Stage, Index: given.Index, Careful: r.Timeout > 0, Uncombined: r.Uncombined, Tracing: r.Tracing}
	for _, batch := range split {
		t.SplitSize += int64(len(batch.Text))
	}
	for _, records := range given.Broadcasts {
		digest := sha256.Sum256(records)
		t.Broadcasts = append(t.Broadcasts, kernel.Broadcast{Digest: [16]byte(digest[:]), Read: func() ([]byte, error) { return records, nil }})
	}
	t.Feed(&split)
	sorter := kernel.NewSorter(plan.MaxRecord)
	sorter.Start(ctx, int64(len(given.Sorted)), nil) // one segment is never spilled
	err := sorter.Add(len(given.Sorted), func(into []byte) error { copy(into, given.Sorted); return nil })
	if err == nil {
		t.Sorted, err = sorter.Sorted()
	}
	if err != nil {
		return err
	}
	if stage.Writes == plan.Files && !stage.Naming {
		if err := r.names.Take(stage.PartName(given.Index)); err != nil {
			return err
		}
		r.Files = append(r.Files, &File{Name: stage.PartName(given.Index), Part: true})
	}
	if r.Timeout > 0 {
		go func() { stop(t.Watch.Guard(ctx, nil, r.Timeout)) }()
	}
	start := time.Now()
	err = t.Watch.Blame(r.program.Run(t))
	r.Stages[given.Stage].add(time.Since(start), t.Steps)
	r.Combined = r.Combined || t.Combined
	for name, n := range t.Counters {
		r.Counters[name] += n
	}
	return err
}

func (s *Stage) add(took time.Duration, steps []*kernel.Step) {
	if s.Took += took; len(s.Steps) != len(steps) {
		s.Steps = slices.MaxFunc([][]*kernel.Step{s.Steps, steps}, func(a, b []*kernel.Step) int { return cmp.Compare(len(a), len(b)) })
		return
	}
	for i, step := range steps {
		s.Steps[i].Records, s.Steps[i].First = s.Steps[i].Records+step.Records, append(s.Steps[i].First, step.First...)
	}
}

// output takes what one task writes.
type output struct {
	*rehearsal
	stage      plan.Stage
	partitions []partition
}

// maxSize bounds all that a rehearsal keeps. Each write counts as writeCost more.
const maxSize, writeCost = 256 << 20, 16

func (o *output) Add(partition int, key, value []byte) {
	if o.size += len(key) + len(value) + writeCost; o.size <= maxSize {
		o.partitions[partition] = kernel.AppendRecord(o.partitions[partition], key, value)
	}
}

func (o *output) Err() error {
	if o.size > maxSize {
		return &kernel.Fault{Message: fmt.Sprintf("the job has given over %d MiB, which is too much for a trial; look for an endless loop, or take fewer records", maxSize>>20)}
	}
	return nil
}

func (o *output) Create(name string) error {
	name, o.size = path.Join(o.stage.Folder, name), o.size+len(name)+writeCost
	if err := cmp.Or(o.Err(), o.names.Take(name)); err != nil {
		return err
	}
	o.Files = append(o.Files, &File{Name: name})
	return nil
}

func (o *output) Write(p []byte) (int, error) {
	if len(o.Files) == 0 {
		return 0, fmt.Errorf("the job wrote %d bytes to no file", len(p))
	}
	if o.size += len(p); o.Err() != nil {
		return 0, o.Err()
	}
	last := o.Files[len(o.Files)-1]
	last.Data = append(last.Data, p...)
	return len(p), nil
}
