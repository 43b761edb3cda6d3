package worker

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/internal/shuffle"
	"github.com/shoalmr/shoal/jobs/plan"
)

const (
	// checksPerTimeout is how often within the timeout a task is asked for a sign of life.
	checksPerTimeout = 8
	// stopGrace is how long code that was told to stop may keep its slot.
	stopGrace = time.Second
)

// attempt is one run of a task.
type attempt struct {
	job   *Job
	order coord.Order
	stage plan.Stage
	split format.Split
	abort context.CancelCauseFunc

	// Once the code has been left behind, these are its alone.
	task      kernel.Task
	partition []shuffle.Segment
	inputs    []Input
	output    Output
	shuffled  shuffle.Output
}

// start needs the lock.
func (j *Job) start(o coord.Order, split format.Split) {
	ctx, abort := context.WithCancelCause(j.ctx)
	a := &attempt{job: j, order: o, stage: j.Program.Plan.Stages[o.Stage], split: split, abort: abort}
	a.task.Context, a.task.Stage, a.task.Index, a.task.Watch.Careful = ctx, o.Stage, o.Task, o.Careful
	j.attempts[taskID{o.Stage, o.Task}] = a
	j.busy.Go(func() {
		defer abort(nil)
		if o.Kind == coord.Run {
			a.end(a.run(ctx))
		} else {
			h, err := a.load(ctx)
			a.end(h, nil, err)
		}
		if time.Since(j.began) > saveAfter {
			j.flush(j.lasting)
		}
	})
}

func (a *attempt) end(h held, log []string, err error) {
	j, id := a.job, taskID{a.order.Stage, a.order.Task}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.attempts[id] != a || j.ctx.Err() != nil {
		return
	}
	delete(j.attempts, id)
	event := coord.Event{Kind: coord.Done, Stage: id.stage, Task: id.task, Attempt: a.order.Attempt, Log: log}
	if err != nil {
		event.Kind, event.Error, event.Failure = coord.Failed, err.Error(), a.failure(err)
	} else {
		h.result.Stage, h.result.Task = id.stage, id.task
		j.held[id], event.Result = h, &h.result
		j.exchange.Publish(id.stage, id.task, h.output)
		if a.order.Kind == coord.Run {
			j.save(h)
		}
	}
	j.report(event)
}

func (a *attempt) failure(err error) coord.Failure {
	switch {
	case a.order.Kind != coord.Run:
		return coord.Missed
	case fault.Is(err, fault.Invalid):
		return coord.Hopeless
	case fault.Is(err, fault.Unavailable):
		return coord.Starved
	}
	return coord.Faulty
}

func (a *attempt) run(ctx context.Context) (h held, log []string, err error) {
	if err := a.awaitInput(ctx); err != nil {
		return h, nil, err
	}
	if returned, failure := a.compute(ctx); !returned {
		return h, nil, failure
	} else if err = failure; a.output != nil {
		h.result.File, failure = a.output.Wait() // the slot is free meanwhile
		err = cmp.Or(err, failure)
	}
	h.output, h.result.Lineage, h.result.Maker = a.shuffled, a.order.Lineage, a.job.Self
	h.result.Sum = lineage.Sum{Digest: h.output.Digest, Counters: a.task.Counters}
	if a.job.Foreign {
		h.result.Sum.Foreign = 1
	}
	for _, size := range h.output.Sizes() {
		h.result.Sum.ShuffleBytes += int64(size)
	}
	h.result.Local = !slices.ContainsFunc(a.inputs, Input.Remote)
	return h, a.task.Log, err
}

// awaitInput comes before taking a slot, which making that input may need.
func (a *attempt) awaitInput(ctx context.Context) (err error) {
	for _, stage := range a.stage.Broadcasts {
		segments, err := a.job.exchange.Segments(ctx, stage, 0, a.order.Lineage[stage].Digest)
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
	if from := a.stage.From; a.stage.Reads == plan.Partition {
		a.partition, err = a.job.exchange.Segments(ctx, from, a.task.Index, a.order.Lineage[from].Digest)
	}
	return err
}

// compute runs the job's code in a slot. Code that hangs cannot be ended, so it is
// left behind with its buffers, and the slot is free again.
func (a *attempt) compute(ctx context.Context) (returned bool, err error) {
	b, leave, err := a.job.worker.takeSlot(ctx, a.job.share)
	if err != nil {
		return true, err
	}
	defer func() { leave(returned) }()
	if a.stage.Reads == plan.Partition {
		if a.task.Sorted, err = a.sort(ctx, b); err != nil {
			b.sorter.Finish()
			return true, err
		}
	}
	var failure error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer b.sorter.Finish()
		failure = a.runCode(ctx, b)
	}()
	if a.watch(ctx, ended) {
		return true, cmp.Or(context.Cause(ctx), failure)
	}
	go func() {
		if <-ended; a.output != nil {
			_, _ = a.output.Wait() // only so that it lets go of what it has
		}
	}()
	return false, context.Cause(ctx)
}

// watch reports whether the code has returned.
func (a *attempt) watch(ctx context.Context, ended <-chan struct{}) bool {
	checks := time.NewTicker(max(a.job.Timeout/checksPerTimeout, time.Millisecond))
	defer checks.Stop()
	for silent := 0; ctx.Err() == nil; {
		select {
		case <-ended:
			return true
		case <-ctx.Done():
		case <-checks.C:
			if silent++; !a.task.Watch.Ask() {
				silent = 0
			} else if silent == checksPerTimeout {
				a.abort(a.task.Watch.Blame(fmt.Errorf("a task made no progress for %s", a.job.Timeout)))
			}
		}
	}
	a.task.Watch.Ask() // so that the code looks up at its next record
	select {
	case <-ended:
		return true
	case <-time.After(stopGrace):
		return false
	}
}

func (a *attempt) runCode(ctx context.Context, b *buffers) error {
	if a.stage.Reads != plan.Partition {
		lines := format.NewLines(a.split, a.open)
		defer lines.Close()
		a.task.Text, a.task.SplitSize = lines, a.split.PlainSize()
	}
	if a.stage.Writes == plan.Shuffle {
		return a.runIntoShuffle(b)
	}
	output, err := a.job.Site.Create(ctx, a.task.Index)
	if err != nil {
		return err
	}
	a.output, a.task.File = output, output
	if err = a.job.Program.Run(&a.task); err != nil {
		a.abort(err) // so that Close stores nothing more
	}
	return cmp.Or(err, output.Close())
}

func (a *attempt) runIntoShuffle(b *buffers) error {
	builder := shuffle.NewBuilder(a.job.store, a.stage.Partitions, &b.piece)
	a.task.Shuffle = &b.partitioner
	b.partitioner.Start(a.stage.Partitions, func(size int, fill func([]byte)) error {
		if a.task.Context.Err() != nil || !a.job.enter() { // code that was left behind may outlive the store
			return context.Cause(a.task.Context)
		}
		defer a.job.busy.Done()
		return builder.Keep(size, fill)
	})
	err := cmp.Or(a.job.Program.Run(&a.task), b.partitioner.Finish())
	a.shuffled = builder.Output()
	return err
}

func (a *attempt) open(e format.Extent) (io.ReadCloser, error) {
	input, err := a.job.Site.Open(a.task.Context, e)
	if err != nil {
		return nil, err
	}
	a.inputs = append(a.inputs, input)
	return input, nil
}
