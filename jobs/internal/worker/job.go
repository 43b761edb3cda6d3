package worker

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/internal/rehearse"
	"github.com/shoalmr/shoal/jobs/internal/shuffle"
)

// Input is an open extent.
type Input interface {
	io.ReadCloser
	// Remote reports whether any of it came from another peer.
	Remote() bool
}

// Output is files being written, one after another.
type Output interface {
	kernel.Output
	// Close says that all has been written.
	Close() error
	// Wait returns the files once they are closed and durable.
	Wait() ([]lineage.Named, error)
}

// Site is where a job's input and output are: local files, or a cluster.
type Site interface {
	Open(context.Context, format.Extent) (Input, error)
	Create(ctx context.Context, stage, task int) (Output, error)
	// Keep stores a file that lasts as long as the job.
	Keep(ctx context.Context, write func(io.Writer) error) (*names.File, error)
	// KeepEvidence stores a task that has failed, for a debugger. It may return nil.
	KeepEvidence(ctx context.Context, failed *rehearse.Case, zone string) *names.File
	// Dial opens a stream to another worker's Job.Serve.
	Dial(context.Context, peer.ID) (*rpc.Stream, error)
}

// Assignment is what a worker must know of a job.
type Assignment struct {
	ID      string
	Self    peer.ID
	Program *kernel.Program
	Site    Site
	Keys    [][]lineage.Key // by stage and task; nil if the cache is not to be used
	Series  lineage.Key     // names the earlier jobs whose input may have been much the same
	// Foreign is set if the job was submitted with another release of the engine.
	Foreign bool
	Timeout time.Duration // for a task that gives no sign of life
}

type taskID struct{ stage, task int }

// held is the result of a task that ran here.
type held struct {
	result lineage.Result
	output shuffle.Output
}

// Job is a worker's share of one job. It outlasts the job's coordinators.
type Job struct {
	Assignment
	worker   *Worker
	share    *share
	exchange *shuffle.Exchange
	began    time.Time

	lasting context.Context // outlasts the job
	ctx     context.Context
	stop    context.CancelCauseFunc
	busy    sync.WaitGroup
	end     sync.Once

	mu       sync.Mutex
	epoch    Epoch
	session  *Session // nil between coordinators
	attempts map[taskID]*attempt
	held     map[taskID]held
	noted    map[taskID]lineage.Result
	gathered []coord.Order
	unsaved  []func(context.Context) // results that are listed in the cache, and not yet written
	saved    int64
}

// Begin starts on a job, which lasts until ctx ends or it cannot go on. The caller must call End.
func (w *Worker) Begin(ctx context.Context, a Assignment) *Job {
	j := &Job{
		Assignment: a, worker: w, share: w.slots.join(), began: time.Now(), lasting: ctx,
		attempts: map[taskID]*attempt{}, held: map[taskID]held{}, noted: map[taskID]lineage.Result{},
	}
	j.ctx, j.stop = context.WithCancelCause(ctx)
	complain := func(kind coord.EventKind) func(int, int, peer.ID, error) {
		return func(stage, task int, holder peer.ID, err error) {
			j.mu.Lock()
			defer j.mu.Unlock()
			j.report(coord.Event{Kind: kind, Stage: stage, Task: task, Holder: holder, Error: err.Error()})
		}
	}
	j.exchange = shuffle.NewExchange(j.ctx, a.Program.Plan, w.dir, w.shuffled, shuffle.Network{
		Self: a.Self, Dial: a.Site.Dial, Unreachable: complain(coord.Unreachable), Gone: complain(coord.Gone), Full: j.stop,
	})
	return j
}

// Stopped is closed when the job can no longer go on here.
func (j *Job) Stopped() <-chan struct{} { return j.ctx.Done() }

// Serve gives another worker this one's map output, until either ends the job.
func (j *Job) Serve(stream *rpc.Stream) error {
	if !j.enter() {
		return fault.Errorf(fault.NotFound, "the job has ended here")
	}
	defer j.busy.Done()
	return j.exchange.Serve(j.ctx, stream)
}

// enter keeps the job's exchange open until busy.Done, unless the job has stopped.
func (j *Job) enter() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ctx.Err() != nil {
		return false
	}
	j.busy.Add(1)
	return true
}

// End stops the job's tasks, saves their results, and frees all that it held.
func (j *Job) End() {
	j.end.Do(func() {
		j.mu.Lock()
		j.stop(fault.Errorf(fault.Unavailable, "the job has ended here"))
		j.mu.Unlock()
		j.busy.Wait()
		j.Program.Close()
		j.flush(j.lasting)
		j.exchange.Close()
		j.worker.slots.leave(j.share)
	})
}
