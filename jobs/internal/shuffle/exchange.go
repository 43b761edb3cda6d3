package shuffle

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Network is how an exchange reaches the other workers of its job.
type Network struct {
	Self peer.ID
	// Dial opens a stream whose other end is in that worker's Serve.
	Dial func(context.Context, peer.ID) (*rpc.Stream, error)
	// Unreachable is told, again and again, while a holder cannot be fetched from.
	Unreachable func(stage, task int, holder peer.ID, err error)
	// Gone is told when a holder does not have a task's output.
	Gone func(stage, task int, holder peer.ID, err error)
	// Full is told when what was fetched cannot be kept here.
	Full func(error)
}

// Exchange is one worker's side of a job's shuffles. It keeps the output of the
// worker's own tasks, and fetches the partitions that it is to reduce as soon
// as each map has made them.
type Exchange struct {
	ctx      context.Context
	dir      string // for what does not fit in memory
	memory   *Memory
	network  Network
	fetching sync.WaitGroup

	mu       sync.Mutex
	stages   []stageOutput
	fetchers map[peer.ID]*fetcher
}

type stageOutput struct {
	plan.Stage
	room
	own        map[int]Output
	sources    []source // by task, once there is any
	gatherings []*gathering
	completed  chan struct{} // closed and replaced whenever a gathering is complete
}

// source is the one output of a task that counts, and who has it.
type source struct {
	holder peer.ID
	digest lineage.Digest
}

// gathering is some partitions of every task of a stage.
type gathering struct {
	stage      int
	partitions []int
	outputs    []gathered // by task
	missing    int
	dropped    bool
	digest     lineage.Digest // of the stage, as far as it is here
}

type gathered struct {
	Output
	here  bool
	whole bool    // the pieces have all partitions, not just the gathering's
	asked peer.ID // whose fetcher has it in its queue
}

// NewExchange returns an exchange that works until ctx ends.
func NewExchange(ctx context.Context, p plan.Plan, dir string, memory *Memory, network Network) *Exchange {
	x := &Exchange{ctx: ctx, dir: dir, memory: memory, network: network, fetchers: map[peer.ID]*fetcher{}}
	for _, s := range p.Stages {
		x.stages = append(x.stages, stageOutput{Stage: s, own: map[int]Output{}, completed: make(chan struct{})})
	}
	return x
}

// Publish makes a finished task's output available.
func (x *Exchange) Publish(stage, task int, o Output) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.stages[stage].own[task] = o
}

// Withdraw undoes Publish.
func (x *Exchange) Withdraw(stage, task int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.stages[stage].own, task)
}

// Gather starts collecting some partitions of a stage's output.
func (x *Exchange) Gather(stage int, partitions []int) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.hasPartitions(stage, partitions) {
		return fault.Errorf(fault.Invalid, "stage %d has no such partitions", stage)
	}
	s := &x.stages[stage]
	g := &gathering{stage: stage, partitions: partitions, outputs: make([]gathered, s.Tasks), missing: s.Tasks, digest: lineage.NoTasks}
	s.gatherings = append(s.gatherings, g)
	for task := range s.sources {
		x.collect(g, task)
	}
	return nil
}

func (x *Exchange) hasPartitions(stage int, partitions []int) bool {
	return stage >= 0 && stage < len(x.stages) && len(partitions) > 0 && len(partitions) <= x.stages[stage].Partitions &&
		slices.IsSorted(partitions) && partitions[0] >= 0 && partitions[len(partitions)-1] < x.stages[stage].Partitions
}

// Ready notes which output of a task counts, and where it is. What was gathered of
// any other is dropped.
func (x *Exchange) Ready(stage, task int, holder peer.ID, digest lineage.Digest) {
	x.mu.Lock()
	defer x.mu.Unlock()
	s := &x.stages[stage]
	if s.sources == nil {
		s.sources = make([]source, s.Tasks)
	}
	s.sources[task] = source{holder, digest}
	for _, g := range s.gatherings {
		if o := &g.outputs[task]; o.here && o.Digest != digest {
			g.digest.Toggle(task, o.Digest)
			*o, g.missing = gathered{}, g.missing+1
		}
		x.collect(g, task)
	}
}

var errNotHere = errors.New("its worker does not have it")

// collect needs the lock.
func (x *Exchange) collect(g *gathering, task int) {
	s := &x.stages[g.stage]
	switch from, o := s.sources[task], &g.outputs[task]; {
	case o.here || from.holder == "" || o.asked == from.holder:
	case from.holder != x.network.Self:
		o.asked = from.holder
		x.fetcherFor(from.holder).add(wanted{g, task})
	case s.own[task].Digest == from.digest:
		x.deliver(g, task, gathered{Output: s.own[task], whole: true})
	default:
		o.asked = ""
		x.fetching.Go(func() { x.network.Gone(g.stage, task, from.holder, errNotHere) })
	}
}

// deliver needs the lock.
func (x *Exchange) deliver(g *gathering, task int, o gathered) {
	s := &x.stages[g.stage]
	if g.dropped || g.outputs[task].here || o.Digest != s.sources[task].digest {
		return
	}
	o.here = true
	g.outputs[task] = o
	g.digest.Toggle(task, o.Digest)
	if g.missing--; g.missing == 0 {
		close(s.completed)
		s.completed = make(chan struct{})
	}
}

// Segments waits until a gathered partition is all here and is of the stage's output
// with the given digest. It returns the segments in the order of the tasks that made them.
func (x *Exchange) Segments(ctx context.Context, stage, partition int, digest lineage.Digest) ([]Segment, error) {
	outputs, rank, err := x.await(ctx, stage, partition, digest)
	if err != nil {
		return nil, err
	}
	segments, entries := make([]Segment, 0, len(outputs)), new([2 * kernel.IndexEntry]byte)
	for _, o := range outputs {
		index := rank
		if o.whole {
			index = partition
		}
		for i := range o.Pieces {
			segment, err := o.Pieces[i].segment(index, entries)
			if err != nil {
				return nil, err
			}
			if segment.Size > 0 {
				segment.Source.Toggle(i, o.Digest)
				segments = append(segments, segment)
			}
		}
	}
	return segments, nil
}

func (x *Exchange) await(ctx context.Context, stage, partition int, digest lineage.Digest) (outputs []gathered, rank int, err error) {
	for {
		x.mu.Lock()
		g, rank := x.gatheringOf(stage, partition)
		completed, complete := x.stages[stage].completed, g != nil && g.missing == 0 && g.digest == digest
		if complete {
			outputs = slices.Clone(g.outputs)
		}
		x.mu.Unlock()
		if g == nil {
			return nil, 0, fault.Errorf(fault.Internal, "partition %d of stage %d is not being gathered here", partition, stage)
		} else if complete {
			return outputs, rank, nil
		}
		select {
		case <-completed:
		case <-ctx.Done():
			return nil, 0, context.Cause(ctx)
		}
	}
}

// gatheringOf prefers the newest: a task that is tried again gets fresh copies. It needs the lock.
func (x *Exchange) gatheringOf(stage, partition int) (_ *gathering, rank int) {
	for _, g := range slices.Backward(x.stages[stage].gatherings) {
		if rank, found := slices.BinarySearch(g.partitions, partition); found {
			return g, rank
		}
	}
	return nil, 0
}
