package jobs

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

const (
	// maxWait bounds how long one request for a status is held.
	maxWait = time.Minute
	// lostAfter is how long a coordinator may be out of reach before its job is
	// reported as failed.
	lostAfter = 5 * time.Second
	askAgain  = 100 * time.Millisecond
)

var statusMethod = rpc.Method[statusRequest, Status]{Name: "jobs/status", Role: member.Member, Limit: 4 << 20}

type statusRequest struct {
	ID     string
	Cancel bool
	Wait   time.Duration // for the job to end
}

// Status returns a job's status, as soon as it has ended or else after the wait.
func (s *Service) Status(ctx context.Context, id string, wait time.Duration) (Status, error) {
	return s.ask(ctx, statusRequest{ID: id, Wait: wait}, lostAfter)
}

// Cancel stops a job, and returns its final status: Done, if it got there first.
func (s *Service) Cancel(ctx context.Context, id string) (Status, error) {
	return s.ask(ctx, statusRequest{ID: id, Cancel: true, Wait: maxWait}, lostAfter)
}

// List returns every job's status, oldest first.
func (s *Service) List(ctx context.Context) ([]Status, error) {
	if err := s.node.Refresh(ctx, topic); err != nil {
		return nil, err
	}
	all, err := s.summaries("")
	statuses := make([]Status, len(all))
	for i, job := range all {
		if statuses[i] = job.Status; job.Status.State == Running && err == nil {
			statuses[i], err = s.ask(ctx, statusRequest{ID: job.Status.ID}, 0)
		}
	}
	return statuses, err
}

func (s *Service) ask(ctx context.Context, request statusRequest, patience time.Duration) (Status, error) {
	for attempt := 0; ; attempt++ {
		job, err := s.find(ctx, request.ID)
		if err != nil || job.Status.State != Running {
			return job.Status, err
		}
		if s.node.View().Peer(job.coordinator).Up {
			if status, err := statusMethod.Call(ctx, s.node.Endpoint(), job.coordinator, request); !fault.Is(err, fault.Unavailable) {
				return status, err
			}
		}
		if time.Duration(attempt)*askAgain >= patience {
			job.Status.State = Failed
			job.Status.Error = fmt.Sprintf("its coordinator %s is out of reach; unless that peer is only cut off, run the job again", s.node.View().Label(job.coordinator))
			return job.Status, nil
		}
		select {
		case <-time.After(askAgain):
		case <-ctx.Done():
		}
		if err := s.node.Refresh(ctx, topic); err != nil {
			return Status{}, err
		}
	}
}

func (s *Service) find(ctx context.Context, id string) (known, error) {
	if err := cmp.Or(s.node.RequireMember(s.node.ID()), CheckID(id)); err != nil {
		return known{}, err
	}
	all, err := s.summaries(id)
	if err == nil && len(all) == 0 {
		if err = s.node.Refresh(ctx, topic); err == nil {
			all, err = s.summaries(id)
		}
	}
	if len(all) == 0 {
		return known{}, cmp.Or(err, errNoJob(id))
	}
	return all[0], nil
}

func (s *Service) runOf(id string) *run {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs[id]
}

func (s *Service) handleStatus(ctx context.Context, _ peer.ID, request statusRequest) (Status, error) {
	r := s.runOf(request.ID)
	if r == nil {
		return s.settle(ctx, request.ID)
	}
	if request.Cancel {
		r.cancel()
	}
	select {
	case <-r.ended:
	case <-time.After(min(request.Wait, maxWait)):
	case <-ctx.Done():
	}
	return r.snapshot(), nil
}
