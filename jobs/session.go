package jobs

import (
	"context"
	"errors"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/internal/worker"
	"github.com/shoalmr/shoal/jobs/plan"
)

var (
	// sessionProtocol joins a coordinator to a worker: an assignment and then batches of
	// orders go one way, and batches of events the other.
	sessionProtocol = rpc.Protocol{Name: "jobs/session", Role: member.Member, Limit: 128 << 20}
	// shuffleProtocol starts with a job's ID; package shuffle does the rest.
	shuffleProtocol = rpc.Protocol{Name: "jobs/shuffle", Role: member.Member, Limit: 1 << 20}
)

// orphanTime is how long a worker keeps its share of a job that nobody coordinates.
const orphanTime = 30 * time.Minute

// assignment is what a worker must know of a job.
type assignment struct {
	Job     string
	Epoch   worker.Epoch
	Release string
	Plan    plan.Plan
	Code    shipped
	Warrant warrant
	Keys    [][]lineage.Key
	Series  lineage.Key
	Copies  int
	Timeout time.Duration
}

// clusterCrew is every live member that may work on the job.
type clusterCrew struct {
	service    *Service
	assignment assignment
}

func (c clusterCrew) recruits() (recruits []recruit) {
	view := c.service.node.View()
	fit, _ := c.assignment.Warrant.fit(view, c.assignment.Plan.Code, view.Peers())
	for _, p := range fit {
		if p.Up {
			recruits = append(recruits, recruit{p.ID, view.Label(p.ID), p.Zone, p.Slots})
		}
	}
	return recruits
}

func (c clusterCrew) work(ctx context.Context, id peer.ID, orders *mailbox[worker.Order], report func(coord.Event)) error {
	s := c.service
	if id == s.node.ID() {
		job, err := s.workOn(c.assignment)
		if err != nil {
			return err
		}
		return obeyHere(ctx, job, c.assignment.Epoch, orders, report)
	}
	stream, err := sessionProtocol.Open(ctx, s.node.Endpoint(), id)
	if err != nil {
		return err
	}
	defer stream.Close()
	if err := rpc.Send(stream, c.assignment); err != nil {
		return err
	}
	wait, err := converse(ctx, stream, orders, func(events []coord.Event) error {
		for _, e := range events {
			report(e)
		}
		return nil
	})
	stream.Abort()
	wait()
	return err
}

func (s *Service) handleSession(ctx context.Context, stream *rpc.Stream) error {
	a, err := rpc.Receive[assignment](stream)
	if err != nil {
		return err
	}
	a.Epoch.Coordinator = stream.Peer()
	job, err := s.workOn(a)
	if err != nil {
		return err
	}
	events := newMailbox[coord.Event]()
	session, ctx, err := job.Attach(ctx, a.Epoch, events.put)
	if err != nil {
		return err
	}
	wait, err := converse(ctx, stream, events, session.Obey)
	session.Detach()
	stream.SetReadDeadline(time.Now()) // and the stream is left to carry the error
	wait()
	return err
}

// workOn returns this peer's share of a job, which it begins if need be.
func (s *Service) workOn(a assignment) (*worker.Job, error) {
	if known, found := s.summaryOf(a.Job); found && known.over() {
		return nil, fault.Errorf(fault.Stale, "the job has ended")
	}
	if err := a.checkWarrant(s.node.View(), s.exec); err != nil {
		return nil, err
	}
	program, err := s.load(a.Plan, a.Code)
	if err != nil {
		return nil, err
	}
	if CheckID(a.Job) != nil || a.Keys != nil && !lineage.Fit(a.Keys, a.Plan) {
		return nil, fault.Errorf(fault.Invalid, "malformed assignment")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, errStopping
	}
	if s.shares[a.Job] == nil {
		job := s.worker.Begin(s.ctx, worker.Assignment{
			ID: a.Job, Self: s.node.ID(), Program: program, Site: clusterSite{s, a.Job, a.Copies, a.Code},
			Keys: a.Keys, Series: a.Series, Foreign: a.Release != s.release, Timeout: a.Timeout,
		})
		s.shares[a.Job] = job
		s.busy.Go(func() {
			s.awaitRelease(a.Job, job)
			s.mu.Lock()
			delete(s.shares, a.Job)
			s.mu.Unlock()
			job.End()
		})
	}
	return s.shares[a.Job], nil
}

// awaitRelease returns once this peer's share of a job is of no more use.
func (s *Service) awaitRelease(id string, job *worker.Job) {
	for heard := time.Now(); time.Since(heard) < orphanTime; {
		news := s.news()
		_, attached := job.Following()
		if attached {
			heard = time.Now()
		}
		// One that is not on record, or has failed in doubt, may yet get a coordinator.
		if known, found := s.summaryOf(id); found && known.over() || known.Status.State != Running && time.Since(heard) > maxWait {
			return
		}
		select {
		case <-job.Stopped():
			return
		case <-news:
		case <-time.After(lostAfter):
		}
	}
}

func (s *Service) shareOf(id string) *worker.Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shares[id]
}

func (s *Service) handleShuffle(_ context.Context, stream *rpc.Stream) error {
	id, err := rpc.Receive[string](stream)
	if err != nil {
		return err
	}
	if job := s.shareOf(id); job != nil {
		return job.Serve(stream)
	}
	return errors.New("this peer is not working on the job")
}
