package command

import (
	"context"
	"io"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// attempt is one run of a task.
type attempt struct {
	*program
	task  *kernel.Task
	stage plan.Stage

	dir  string   // holds all its folders
	outs []string // those whose files join the output

	read, mapped, written int64 // records

	bare      bool // the mapper's first line has no value
	combining int  // the partition that the combiner has, if it has one
}

// printer is a step whose output has yet to be read: as pairs or, if it is a command, as text.
type printer struct {
	pairs Pairs
	text  func(take func(io.Reader) error) error
}

func (p *program) run(t *kernel.Task) (err error) {
	a := &attempt{program: p, task: t, stage: p.plan.Stages[t.Stage]}
	t.Counters = map[string]int64{}
	defer func() { _ = disk.RemoveAll(a.dir) }() // else it goes with the job's folder
	switch err = a.prepare(); {
	case err != nil:
	case a.stage.Reads == plan.Partition:
		err = a.reduce()
	case a.stage.Writes == plan.Shuffle:
		err = a.shuffle(a.combined(a.squeezed(a.noted(a.mapper().pairs))))
		t.Counters[InputCounter], t.Counters[MapOutputCounter] = a.read, a.mapped
	default:
		err = a.write(a.mapper())
		t.Counters[InputCounter] = a.read
	}
	if a.stage.Writes == plan.Files {
		t.Counters[OutputCounter] = a.written
	}
	return err
}

// alive gives a sign of life, and says why if the task is to end.
func (a *attempt) alive() error {
	a.task.Watch.Answer()
	return context.Cause(a.task.Context)
}

func (a *attempt) mapper() printer {
	input := watchedInput{a}
	switch {
	case a.Records != nil:
		return a.step("mapper", &a.Map, counted(a.Records(input), &a.read))
	case a.Format.Kind == plan.File:
		return a.printer("mapper", &a.Map, func(take func(io.Reader) error) error { return a.mapFiles(input, take) })
	default:
		return a.printer("mapper", &a.Map, func(take func(io.Reader) error) error { return a.mapText(input, take) })
	}
}

// noted counts the mapper's pairs, and looks at the first.
func (a *attempt) noted(pairs Pairs) Pairs {
	return func(emit func(key, value []byte) error) error {
		return pairs(func(key, value []byte) error {
			if a.mapped++; a.mapped == 1 {
				a.bare = len(value) == 0
			}
			return emit(key, value)
		})
	}
}

func (a *attempt) reduce() error {
	more, err := a.unload(a.task.Sorted)
	if err != nil {
		return err
	}
	return a.write(a.step("reducer", &a.Reduce, a.spread(a.decoded(&cursor{a.task.Sorted, more}, nil))))
}

func (a *attempt) step(role string, step *Step, pairs Pairs) printer {
	if step.Builtin != nil {
		return printer{pairs: step.Builtin(pairs)}
	} else if step.Text == "" {
		return printer{pairs: pairs}
	}
	return a.printer(role, step, func(take func(io.Reader) error) error {
		return a.process(role, step).run(func(stdin io.Writer) error { return step.In.write(stdin, pairs) }, take)
	})
}

func (a *attempt) process(role string, step *Step) *process {
	return &process{attempt: a, role: role, step: step, file: a.task.Attempt.File}
}

func (*attempt) printer(role string, step *Step, text func(take func(io.Reader) error) error) printer {
	return printer{text: text, pairs: func(emit func(key, value []byte) error) error {
		return text(func(printed io.Reader) error { return step.Out.read(role, printed, emit) })
	}}
}
