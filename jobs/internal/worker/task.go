package worker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/internal/protocol"
	"github.com/shoalmr/shoal/jobs/internal/shuffle"
	"github.com/shoalmr/shoal/jobs/plan"
)

// stopGrace is how long code that was told to stop may keep its slot.
const stopGrace = time.Second

// Logs travel with every result, so they are bounded.
const maxLogLines, maxLogLine = 20, 500

// attempt is one run of a task.
type attempt struct {
	job   *Job
	order coord.Order
	stage plan.Stage
	split format.Split
	abort context.CancelCauseFunc

	// Once the code has been left behind, these are its alone.
	task       kernel.Task
	partition  []shuffle.Segment
	broadcasts [][]shuffle.Segment
	inputs     []Input
	output     Output
	shuffled   shuffle.Output

	log      []string // under the job's lock
	evidence *names.File
}

// start needs the lock.
func (j *Job) start(o coord.Order, split format.Split) {
	ctx, abort := context.WithCancelCause(j.ctx)
	a := &attempt{job: j, order: o, stage: j.Program.Plan.Stages[o.Stage], split: split, abort: abort}
	a.task.Context, a.task.Order, a.task.Log = ctx, kernel.Order{Stage: o.Stage, Index: o.Task, Careful: o.Careful}, a.note
	a.task.Attempt = kernel.Attempt{Job: j.ID, Number: o.Number, Timeout: j.Timeout, Say: a.say}
	j.attempts[taskID{o.Stage, o.Task}] = a
	release := j.exchange.Use(a.stages()...)
	j.busy.Go(func() {
		defer release()
		defer abort(nil)
		if o.Kind == coord.Run {
			a.end(a.run(ctx))
		} else {
			a.end(a.load(ctx))
		}
		if time.Since(j.began) > saveAfter {
			j.flush(j.lasting)
		}
	})
}

// stages lists those whose output the attempt reads or writes.
func (a *attempt) stages() []int { return append(a.stage.Needs(), a.order.Stage) }

// enter lets code use the shuffle until it calls leave, unless it may have been left behind.
func (a *attempt) enter() (leave func(), _ error) {
	if !a.job.enter() {
		return nil, context.Cause(a.job.ctx)
	}
	release := a.job.exchange.Use(a.stages()...)
	leave = func() {
		release()
		a.job.busy.Done()
	}
	if err := context.Cause(a.task.Context); err != nil {
		leave()
		return nil, err
	}
	return leave, nil
}

func (a *attempt) note(line string) {
	a.job.mu.Lock()
	defer a.job.mu.Unlock()
	if len(a.log) < maxLogLines {
		a.log = append(a.log, strings.Clone(line[:min(len(line), maxLogLine)]))
	} else if len(a.log) == maxLogLines {
		a.log = append(a.log, "… the task's further lines are left out")
	}
}

func (a *attempt) say(status string) {
	a.job.mu.Lock()
	defer a.job.mu.Unlock()
	a.job.report(coord.Event{Kind: coord.Said, Stage: a.order.Stage, Task: a.order.Task, Log: []string{status[:min(len(status), maxLogLine)]}})
}

func (a *attempt) end(h held, err error) {
	j, id := a.job, taskID{a.order.Stage, a.order.Task}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.attempts[id] != a || j.ctx.Err() != nil {
		return
	}
	delete(j.attempts, id)
	event := coord.Event{Kind: coord.Done, Stage: id.stage, Task: id.task, Attempt: a.order.Attempt, Log: a.log, Evidence: a.evidence}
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
	switch own, _ := errors.AsType[*kernel.Fault](err); {
	case a.order.Kind != coord.Run:
		return coord.Missed
	case own != nil && own.Placed():
		return coord.Blamed
	case fault.Is(err, fault.Invalid):
		return coord.Hopeless
	case fault.Is(err, fault.Unavailable):
		return coord.Starved
	}
	return coord.Faulty
}

func (a *attempt) run(ctx context.Context) (h held, err error) {
	if err := a.awaitInput(ctx); err != nil {
		return h, err
	}
	returned, err := a.compute(ctx)
	if !returned {
		return h, err
	} else if a.output != nil {
		files, failure := a.output.Wait() // the slot is free meanwhile
		if err = cmp.Or(err, failure); a.stage.Naming {
			h.result.File, h.result.Named = new(names.File), files
		} else if len(files) == 1 {
			h.result.File = files[0].File
		}
	}
	if own, ok := errors.AsType[*kernel.Fault](err); ok && own.Placed() && !a.job.Program.Plan.Code.Builtin() {
		a.keepEvidence(own)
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
	return h, err
}

// compute runs the job's code in a slot. A user's code is killed if it hangs. Other code
// cannot be, so it is left behind with its buffers, and the slot is free again.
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
	if hang := a.task.Watch.Guard(ctx, ended, a.job.Timeout); hang != nil {
		a.abort(a.task.Watch.Blame(hang))
	}
	select {
	case <-ended:
		if own, ok := errors.AsType[*kernel.Fault](failure); ok {
			return true, own
		}
		return true, cmp.Or(context.Cause(ctx), failure)
	case <-time.After(stopGrace):
	}
	go func() {
		if <-ended; a.output != nil {
			_, _ = a.output.Wait() // only so that it lets go of what it has
		}
	}()
	return false, context.Cause(ctx)
}

func (a *attempt) runCode(ctx context.Context, b *buffers) error {
	if a.stage.Reads != plan.Partition {
		reader := format.NewReader(a.split, a.job.Program.Plan.Formats[a.stage.Input], a.open)
		defer reader.Close()
		a.feed(reader, b)
	}
	if a.stage.Writes == plan.Shuffle {
		return a.runIntoShuffle(b)
	}
	output, err := a.job.Site.Create(ctx, a.order.Stage, a.order.Task)
	if err != nil {
		return err
	}
	if a.output, a.task.Output = output, output; !a.stage.Naming {
		err = output.Create(a.stage.PartName(a.order.Task))
	}
	if err == nil {
		err = a.runProgram()
	}
	if err != nil {
		a.abort(err) // so that Close stores nothing more
	}
	return cmp.Or(err, output.Close())
}

func (a *attempt) feed(reader *format.Reader, b *buffers) {
	code, t := a.job.Program.Plan.Code, &a.task
	if t.SplitSize = a.split.PlainSize(); code.RunsCommands() {
		// A command reads ahead, so no record can be blamed for its failure, and none is watched.
		t.Input, t.Attempt.File, t.Attempt.Start, t.Attempt.Length = reader, a.split[0].File, a.split.Start(), a.split.Size()
		t.Attempt.Sort = func(size int64) *kernel.Sorter { return a.startSort(b, size) }
		return
	} else if !code.Builtin() && a.stage.Reads == plan.Splits {
		reader.Least = protocol.BatchBytes
	}
	t.Feed(reader)
}

func (a *attempt) runProgram() error { return a.task.Watch.Blame(a.job.Program.Run(&a.task)) }

func (a *attempt) runIntoShuffle(b *buffers) error {
	builder := shuffle.NewBuilder(a.job.exchange.Store(a.order.Stage), a.stage.Partitions, &b.piece)
	a.task.Shuffle = &b.partitioner
	b.partitioner.Start(a.stage.Partitions, a.stage.Presorted, func(size int, fill func([]byte)) error {
		leave, err := a.enter()
		if err != nil {
			return err
		}
		defer leave()
		return builder.Keep(size, fill)
	})
	err := cmp.Or(a.runProgram(), b.partitioner.Finish())
	a.shuffled = builder.Output()
	return err
}
