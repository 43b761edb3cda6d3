package worker

import (
	"context"
	"io"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/shuffle"
	"github.com/shoalmr/shoal/jobs/mr"
)

// Order is a coordinator's order, with the split that a task is to read.
type Order struct {
	Order coord.Order
	Split format.Split `cbor:",omitempty"`
}

// Report is an event for the coordinator, with the part that a task wrote.
type Report struct {
	Event coord.Event
	Part  Part
}

// Part is a part of the output, as it is stored in a cluster.
type Part struct {
	File   names.File
	Stored blocks.Stored
}

// Input is an open extent.
type Input interface {
	io.ReadCloser
	// Remote reports whether any of it came from another peer.
	Remote() bool
}

// Output is a part being written.
type Output interface {
	io.Writer
	// Close says that all has been written.
	Close() error
	// Wait returns once a closed part is durable.
	Wait() (Part, error)
}

// Site is where a job's input and output are: local files, or a cluster.
type Site interface {
	Open(context.Context, format.Extent) (Input, error)
	Create(ctx context.Context, part int) (Output, error)
	// Dial opens a stream to another worker's Job.Serve.
	Dial(context.Context, peer.ID) (*rpc.Stream, error)
}

// Job is a worker's share of one job.
type Job struct {
	worker   *Worker
	program  *mr.Program
	site     Site
	report   func(Report)
	store    *shuffle.Store
	exchange *shuffle.Exchange

	ctx  context.Context
	stop context.CancelFunc
	mu   sync.Mutex // orders enter against End
	busy sync.WaitGroup
	end  sync.Once
}

// Begin starts taking orders for a job. report is called from many goroutines,
// never from within Obey. The caller must call End.
func (w *Worker) Begin(ctx context.Context, self peer.ID, program *mr.Program, site Site, report func(Report)) *Job {
	w.countJob(+1)
	j := &Job{worker: w, program: program, site: site, report: report, store: shuffle.NewStore(w.dir, w.shuffled)}
	j.ctx, j.stop = context.WithCancel(ctx)
	j.exchange = shuffle.NewExchange(j.ctx, program.Plan, j.store, shuffle.Network{
		Self: self,
		Dial: site.Dial,
		Unreachable: func(stage, task int, holder peer.ID, err error) {
			report(Report{Event: coord.Event{Kind: coord.Unreachable, Stage: stage, Task: task, Holder: holder, Error: err.Error()}})
		},
		Full: func(err error) { report(Report{Event: coord.Event{Kind: coord.Lost, Error: err.Error()}}) },
	})
	return j
}

// Obey starts on some orders, without waiting for anything.
func (j *Job) Obey(orders []Order) error {
	if !j.enter() {
		return nil
	}
	defer j.busy.Done()
	for _, o := range orders {
		if err := j.obey(o); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) obey(o Order) error {
	switch order := o.Order; {
	case order.Kind == coord.Gather:
		return j.exchange.Gather(order.Stage, order.Partitions)
	case !j.program.Plan.Has(order.Stage, order.Task):
		return fault.Errorf(fault.Invalid, "the job has no task %d in stage %d", order.Task, order.Stage)
	case order.Kind == coord.Ready:
		j.exchange.Ready(order.Stage, order.Task, order.Holder)
	case order.Kind == coord.Run:
		j.busy.Go(func() { j.attempt(order.Stage, order.Task, o.Split) })
	default:
		return fault.Errorf(fault.Invalid, "unknown kind of order %d", order.Kind)
	}
	return nil
}

// Serve gives another worker this one's map output, until either ends the job.
func (j *Job) Serve(stream *rpc.Stream) error {
	if !j.enter() {
		return fault.Errorf(fault.NotFound, "the job has ended here")
	}
	defer j.busy.Done()
	return j.exchange.Serve(j.ctx, stream)
}

func (j *Job) enter() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ctx.Err() != nil {
		return false
	}
	j.busy.Add(1)
	return true
}

// End stops the job's tasks, waits for them, and frees all that it held.
func (j *Job) End() {
	j.end.Do(func() {
		j.mu.Lock()
		j.stop()
		j.mu.Unlock()
		j.busy.Wait()
		j.exchange.Wait()
		j.store.Close()
		j.worker.countJob(-1)
	})
}
