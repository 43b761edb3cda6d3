package worker

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/shuffle"
	"github.com/shoalmr/shoal/jobs/plan"
)

// attempt is one run of a task.
type attempt struct {
	job   *Job
	stage plan.Stage
	task  kernel.Task
	split format.Split

	partition []shuffle.Segment
	inputs    []Input
	output    Output
	pieces    []shuffle.Piece
	written   int64
}

func (j *Job) attempt(stage, index int, split format.Split) {
	ctx, abort := context.WithCancel(j.ctx)
	defer abort()
	a := &attempt{job: j, stage: j.program.Plan.Stages[stage], split: split, task: kernel.Task{Context: ctx, Stage: stage, Index: index}}
	err := a.awaitInput(ctx)
	if err == nil {
		err = a.compute(ctx, abort)
	}
	report := Report{Event: coord.Event{Kind: coord.Done, Stage: stage, Task: index, ShuffleBytes: a.written}}
	if a.output != nil {
		var failure error
		report.Part, failure = a.output.Wait() // the slot is free meanwhile
		err = cmp.Or(err, failure)
	}
	switch {
	case j.ctx.Err() != nil:
		return
	case err != nil:
		report.Event.Kind, report.Event.Error, report.Event.Hopeless = coord.Failed, err.Error(), fault.Is(err, fault.Invalid)
	default:
		report.Event.Local = !slices.ContainsFunc(a.inputs, Input.Remote)
		j.exchange.Publish(stage, index, a.pieces)
	}
	j.report(report)
}

// awaitInput comes before taking a slot, which making that input may need.
func (a *attempt) awaitInput(ctx context.Context) (err error) {
	for _, stage := range a.stage.Broadcasts {
		segments, err := a.job.exchange.Segments(ctx, stage, 0)
		if err != nil {
			return err
		}
		var records []byte
		for _, segment := range segments {
			records = append(records, make([]byte, segment.Size)...)
			if err := segment.Read(records[len(records)-segment.Size:]); err != nil {
				return err
			}
		}
		a.task.Broadcasts = append(a.task.Broadcasts, records)
	}
	if a.stage.Reads == plan.Partition {
		a.partition, err = a.job.exchange.Segments(ctx, a.stage.From, a.task.Index)
	}
	return err
}

func (a *attempt) compute(ctx context.Context, abort func()) error {
	b, err := a.job.worker.takeSlot(ctx)
	if err != nil {
		return err
	}
	defer a.job.worker.leaveSlot(b)

	if a.stage.Reads == plan.Partition {
		defer b.sorter.Finish()
		if a.task.Sorted, err = a.sort(ctx, b.sorter); err != nil {
			return err
		}
	} else {
		lines := format.NewLines(a.split, a.open)
		defer lines.Close()
		a.task.Text, a.task.SplitSize = lines, a.split.PlainSize()
	}

	if a.stage.Writes == plan.Shuffle {
		a.task.Shuffle = &b.partitioner
		b.partitioner.Start(a.stage.Partitions, a.keepWith(&b.piece))
		return cmp.Or(a.job.program.Run(&a.task), b.partitioner.Finish())
	}
	output, err := a.job.site.Create(ctx, a.task.Index)
	if err != nil {
		return err
	}
	a.output, a.task.File = output, output
	if err = a.job.program.Run(&a.task); err != nil {
		abort() // so that Close stores nothing more
	}
	return cmp.Or(err, output.Close())
}

func (a *attempt) open(e format.Extent) (io.ReadCloser, error) {
	input, err := a.job.site.Open(a.task.Context, e)
	if err != nil {
		return nil, err
	}
	a.inputs = append(a.inputs, input)
	return input, nil
}

func (a *attempt) sort(ctx context.Context, sorter *kernel.Sorter) (*kernel.Records, error) {
	var size int64
	for _, segment := range a.partition {
		size += int64(segment.Size)
	}
	sorter.Start(ctx, size, func() (kernel.Spill, error) { return shuffle.NewScratchFile(a.job.worker.dir) })
	for _, segment := range a.partition {
		if err := cmp.Or(ctx.Err(), sorter.Add(segment.Size, segment.Read)); err != nil {
			return nil, err
		}
	}
	return sorter.Sorted()
}

func (a *attempt) keepWith(spare *[]byte) kernel.Keep {
	return func(size int, fill func([]byte)) error {
		piece, err := a.job.store.Keep(size, a.stage.Partitions, fill, spare)
		a.pieces, a.written = append(a.pieces, piece), a.written+int64(size)
		return err
	}
}
