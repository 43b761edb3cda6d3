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
		err = a.shuffle(a.combined(a.squeezed(counted(a.mapper().pairs, &a.mapped))))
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
		return a.command("mapper", &a.Map, func(stdin io.Writer) error { return a.feed(stdin, input) })
	}
}

// combined runs the combiner once, over all that the mapper has printed.
func (a *attempt) combined(pairs Pairs) Pairs {
	if a.Combine.Text == "" {
		return a.step("combiner", &a.Combine, pairs).pairs
	}
	return func(emit func(key, value []byte) error) error {
		sorted, err := a.sort(pairs)
		if err != nil || a.mapped == 0 {
			return err
		}
		return a.step("combiner", &a.Combine, a.spread(a.decoded(sorted, sorted.Next()))).pairs(emit)
	}
}

func (a *attempt) reduce() error {
	more, err := a.unload(a.task.Sorted)
	if err != nil {
		return err
	}
	return a.write(a.step("reducer", &a.Reduce, a.spread(a.decoded(a.task.Sorted, more))))
}

func (a *attempt) step(role string, step *Step, pairs Pairs) printer {
	if step.Builtin != nil {
		return printer{pairs: step.Builtin(pairs)}
	} else if step.Text == "" {
		return printer{pairs: pairs}
	}
	return a.command(role, step, func(stdin io.Writer) error { return step.In.write(stdin, pairs) })
}

func (a *attempt) command(role string, step *Step, feed func(stdin io.Writer) error) printer {
	return a.printer(role, step, func(take func(io.Reader) error) error {
		return (&process{attempt: a, role: role, step: step, file: a.task.Attempt.File}).run(feed, take)
	})
}

func (*attempt) printer(role string, step *Step, text func(take func(io.Reader) error) error) printer {
	return printer{text: text, pairs: func(emit func(key, value []byte) error) error {
		return text(func(printed io.Reader) error { return step.Out.read(role, printed, emit) })
	}}
}
