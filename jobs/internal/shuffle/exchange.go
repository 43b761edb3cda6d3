package shuffle

import (
	"context"
	"slices"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Network is how an exchange reaches the other workers of its job.
type Network struct {
	Self peer.ID
	// Dial opens a stream whose other end is in that worker's Serve.
	Dial func(context.Context, peer.ID) (*rpc.Stream, error)
	// Unreachable is told of each task whose output could not be fetched.
	Unreachable func(stage, task int, holder peer.ID, err error)
	// Full is told when what was fetched cannot be kept here.
	Full func(error)
}

// Exchange is one worker's side of a job's shuffles. It keeps the output of the
// worker's own tasks, and fetches the partitions that it is to reduce as soon
// as each map has made them.
type Exchange struct {
	ctx      context.Context
	store    *Store
	network  Network
	fetching sync.WaitGroup

	mu       sync.Mutex
	stages   []stageOutput
	fetchers map[peer.ID]*fetcher
}

type stageOutput struct {
	plan.Stage
	own        map[int][]Piece
	holders    []peer.ID // by task; empty while not known
	gatherings []*gathering
}

// gathering is some partitions of every task of a stage.
type gathering struct {
	stage      int
	partitions []int
	outputs    []output // by task
	missing    int
	complete   chan struct{}
}

type output struct {
	pieces []Piece
	here   bool
	whole  bool // the pieces have all partitions, not just the gathering's
}

// NewExchange returns an exchange that works until ctx ends.
func NewExchange(ctx context.Context, p plan.Plan, store *Store, network Network) *Exchange {
	x := &Exchange{ctx: ctx, store: store, network: network, fetchers: map[peer.ID]*fetcher{}}
	for _, s := range p.Stages {
		x.stages = append(x.stages, stageOutput{Stage: s, own: map[int][]Piece{}, holders: make([]peer.ID, s.Tasks)})
	}
	return x
}

// Wait returns once ctx has ended and no fetch is left.
func (x *Exchange) Wait() { x.fetching.Wait() }

// Publish makes a finished task's output available.
func (x *Exchange) Publish(stage, task int, pieces []Piece) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.stages[stage].own[task] = pieces
}

// Gather starts collecting some partitions of a stage's output.
func (x *Exchange) Gather(stage int, partitions []int) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.hasPartitions(stage, partitions) {
		return fault.Errorf(fault.Invalid, "stage %d has no such partitions", stage)
	}
	s := &x.stages[stage]
	g := &gathering{stage: stage, partitions: partitions, outputs: make([]output, s.Tasks), missing: s.Tasks, complete: make(chan struct{})}
	if g.missing == 0 {
		close(g.complete)
	}
	s.gatherings = append(s.gatherings, g)
	for task := range s.holders {
		x.collect(g, task)
	}
	return nil
}

func (x *Exchange) hasPartitions(stage int, partitions []int) bool {
	return stage >= 0 && stage < len(x.stages) && len(partitions) > 0 && len(partitions) <= x.stages[stage].Partitions &&
		slices.IsSorted(partitions) && partitions[0] >= 0 && partitions[len(partitions)-1] < x.stages[stage].Partitions
}

// Ready notes where a task's output is.
func (x *Exchange) Ready(stage, task int, holder peer.ID) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.stages[stage].holders[task] = holder
	for _, g := range x.stages[stage].gatherings {
		x.collect(g, task)
	}
}

// collect needs the lock.
func (x *Exchange) collect(g *gathering, task int) {
	s := &x.stages[g.stage]
	switch holder := s.holders[task]; {
	case g.outputs[task].here || holder == "":
	case holder == x.network.Self:
		if pieces, ok := s.own[task]; ok {
			g.deliver(task, output{pieces: pieces, whole: true})
		}
	default:
		x.fetcherFor(holder).add(wanted{g, task})
	}
}

func (g *gathering) deliver(task int, o output) {
	if g.outputs[task].here {
		return
	}
	o.here = true
	g.outputs[task] = o
	if g.missing--; g.missing == 0 {
		close(g.complete)
	}
}

// Segments waits until a gathered partition is all here, and returns its
// segments in the order of the tasks that made them.
func (x *Exchange) Segments(ctx context.Context, stage, partition int) ([]Segment, error) {
	g, rank := x.gatheringOf(stage, partition)
	if g == nil {
		return nil, fault.Errorf(fault.Invalid, "partition %d of stage %d is not being gathered here", partition, stage)
	}
	select {
	case <-g.complete:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	segments, entries := make([]Segment, 0, len(g.outputs)), new([2 * kernel.IndexEntry]byte)
	for _, o := range g.outputs {
		index := rank
		if o.whole {
			index = partition
		}
		for i := range o.pieces {
			segment, err := o.pieces[i].segment(index, entries)
			if err != nil {
				return nil, err
			}
			if segment.Size > 0 {
				segments = append(segments, segment)
			}
		}
	}
	return segments, nil
}

// gatheringOf prefers the newest: a task that is tried again gets fresh copies.
func (x *Exchange) gatheringOf(stage, partition int) (_ *gathering, rank int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, g := range slices.Backward(x.stages[stage].gatherings) {
		if rank, found := slices.BinarySearch(g.partitions, partition); found {
			return g, rank
		}
	}
	return nil, 0
}
