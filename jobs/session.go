package jobs

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/dht/wire"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/worker"
	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/plan"
)

var (
	// sessionProtocol joins a coordinator to a worker for as long as a job runs:
	// an assignment and then batches of orders go one way, and reports the other.
	sessionProtocol = rpc.Protocol{Name: "jobs/session", Role: member.Member, Limit: 64 << 20}
	// shuffleProtocol starts with a job's ID; package shuffle does the rest.
	shuffleProtocol = rpc.Protocol{Name: "jobs/shuffle", Role: member.Member, Limit: 1 << 20}
)

const ordersPerMessage = 1024

// assignment is what a worker must know of a job.
type assignment struct {
	Job    string
	Plan   plan.Plan
	Write  block.WriteID
	Copies int
	// Coordinator owns the write.
	Coordinator peer.ID
}

// recompile builds the program of a plan that another peer made, and refuses
// the plan if this peer would have made another.
func recompile(p plan.Plan) (*mr.Program, error) {
	if err := wire.CheckVersion("the job's plan", p.Version, plan.Version); err != nil {
		return nil, fault.Errorf(fault.Invalid, "%v", err)
	}
	if p.Shape.Splits < 0 || p.Shape.Splits > maxSplits {
		return nil, fault.Errorf(fault.Invalid, "a job may read up to %d blocks, and this one has %d", maxSplits, p.Shape.Splits)
	}
	program, err := compile(p.Code, p.Shape)
	if err == nil && !reflect.DeepEqual(program.Plan.Stages, p.Stages) {
		err = fault.Errorf(fault.Invalid, "peers plan this job differently; use the same release of shoal everywhere")
	}
	return program, err
}

// maxSplits is about what fits in a submission.
const maxSplits = 500_000

// clusterCrew is every live member that has slots.
type clusterCrew struct {
	service    *Service
	assignment assignment
}

func (c clusterCrew) offers() (offers []coord.Event, more <-chan struct{}) {
	more = c.service.node.Changed()
	for _, p := range c.service.node.View().Trusted().Peers() {
		if p.Slots > 0 && p.Standing == member.Staying {
			offers = append(offers, coord.Event{Kind: coord.Joined, Worker: p.ID, Slots: p.Slots, Zone: p.Zone})
		}
	}
	return offers, more
}

func (c clusterCrew) up(id peer.ID) bool { return c.service.node.View().Peer(id).Up }

func (c clusterCrew) work(ctx context.Context, id peer.ID, orders *mailbox, report func(worker.Report)) error {
	s := c.service
	if id == s.node.ID() {
		job, end, err := s.begin(ctx, c.assignment, report)
		if err != nil {
			return err
		}
		defer end()
		return orders.drain(ctx, job.Obey)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	stream, err := sessionProtocol.Open(ctx, s.node.Endpoint(), id)
	if err != nil {
		return err
	}
	defer stream.Close()
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		err := rpc.Send(stream, c.assignment)
		if err == nil {
			err = orders.drain(ctx, func(batch []worker.Order) (err error) {
				for chunk := range slices.Chunk(batch, ordersPerMessage) {
					err = cmp.Or(err, rpc.Send(stream, chunk))
				}
				return err
			})
		}
		if !fault.Is(err, fault.Unavailable) { // of a broken stream, receiving can say more
			stop(err)
		}
	})
	for {
		r, err := rpc.Receive[worker.Report](stream)
		if err != nil {
			stop(err)
			return err
		}
		report(r)
	}
}

// begin makes this peer one of a job's workers, in place of any earlier session.
func (s *Service) begin(ctx context.Context, a assignment, report func(worker.Report)) (job *worker.Job, end func(), err error) {
	program, err := recompile(a.Plan)
	if err != nil {
		return nil, nil, err
	}
	job = s.worker.Begin(ctx, s.node.ID(), program, clusterSite{s, a}, report)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions[a.Job] = job
	return job, func() {
		s.mu.Lock()
		if s.sessions[a.Job] == job {
			delete(s.sessions, a.Job)
		}
		s.mu.Unlock()
		job.End()
	}, nil
}

func (s *Service) handleSession(ctx context.Context, stream *rpc.Stream) error {
	a, err := rpc.Receive[assignment](stream)
	if err != nil {
		return err
	}
	var sending sync.Mutex
	job, end, err := s.begin(ctx, a, func(r worker.Report) {
		sending.Lock()
		defer sending.Unlock()
		if rpc.Send(stream, r) != nil {
			stream.Abort() // the coordinator must not wait for a report that is lost
		}
	})
	if err != nil {
		return err
	}
	defer end()
	for {
		orders, err := rpc.Receive[[]worker.Order](stream)
		if err == nil {
			err = job.Obey(orders)
		}
		if err != nil {
			return err
		}
	}
}

func (s *Service) handleShuffle(_ context.Context, stream *rpc.Stream) error {
	id, err := rpc.Receive[string](stream)
	if err != nil {
		return err
	}
	s.mu.Lock()
	job := s.sessions[id]
	s.mu.Unlock()
	if job == nil {
		return fault.Errorf(fault.NotFound, "this peer is not working on job %s", id)
	}
	return job.Serve(stream)
}
