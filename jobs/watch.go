package jobs

import (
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
	// lostAfter is how long a request waits for a job to have a coordinator in reach.
	lostAfter = 5 * time.Second
	askAgain  = 100 * time.Millisecond
)

var statusMethod = rpc.Method[statusRequest, summary]{Name: "jobs/status", Role: member.Member, Limit: 4 << 20}

type statusRequest struct {
	ID          string
	Cancel, Log bool
	Wait        time.Duration // for the job to end
}

// Status returns a job's status, as soon as it has ended or else after the wait.
func (s *Service) Status(ctx context.Context, id string, wait time.Duration) (Status, error) {
	job, err := s.ask(ctx, statusRequest{ID: id, Wait: wait}, lostAfter)
	return job.Status, err
}

// Log returns what has happened in a job so far.
func (s *Service) Log(ctx context.Context, id string) ([]LogLine, error) {
	job, err := s.ask(ctx, statusRequest{ID: id, Log: true}, lostAfter)
	return job.Log.lines(), err
}

// Cancel stops a job, and returns its final status: Done, if it got there first.
func (s *Service) Cancel(ctx context.Context, id string) (Status, error) {
	job, err := s.ask(ctx, statusRequest{ID: id, Cancel: true, Wait: maxWait}, lostAfter)
	if err == nil && !job.over() { // whoever coordinates it will read this
		job, err = s.finish(ctx, job, context.Canceled, false)
	}
	return job.Status, err
}

// List returns every job's status, oldest first.
func (s *Service) List(ctx context.Context) ([]Status, error) {
	if err := s.node.Refresh(ctx, topic); err != nil {
		return nil, err
	}
	all, err := s.summaries("")
	statuses := make([]Status, len(all))
	for i, job := range all {
		if job.Status.State == Running && err == nil {
			job, err = s.ask(ctx, statusRequest{ID: job.Status.ID}, 0)
		}
		statuses[i] = job.Status
	}
	return statuses, err
}

// ask follows a job from one coordinator to the next. If none is in reach for the time
// given, it returns the last that is known here.
func (s *Service) ask(ctx context.Context, request statusRequest, patience time.Duration) (summary, error) {
	for waited := time.Duration(0); ; waited += askAgain {
		news := s.news()
		job, err := s.find(ctx, request.ID)
		// A coordinator on this side is about to overrule a failure from the other.
		contested := job.Doubtful && waited < patience && !s.node.CutOff() && (waited > 0 || s.shareOf(request.ID) != nil)
		if err != nil || job.Status.State != Running && !contested {
			return job, err
		}
		if state, err := s.callCoordinator(ctx, job, request); !fault.Is(err, fault.Unavailable) && !state.Doubtful {
			return state, err
		}
		if request.Wait = 0; request.Cancel {
			request.Wait = maxWait
		}
		if waited >= patience && !job.Doubtful {
			return s.lastKnown(job), nil
		}
		select {
		case <-time.After(askAgain):
		case <-news:
		case <-ctx.Done():
		}
		if err := s.node.Refresh(ctx, topic); err != nil {
			return job, err
		}
	}
}

func (s *Service) lastKnown(job summary) summary {
	s.mu.Lock()
	m := s.minders[job.Status.ID]
	s.mu.Unlock()
	if m != nil {
		job = m.latest(job)
	}
	job.Status.Waiting = fmt.Sprintf("its coordinator %s is out of reach from here, so this may be out of date", s.node.View().Label(job.Epoch.Coordinator))
	if s.alone() {
		job.Status.Waiting = errAlone.Error()
	}
	return job
}

var errNotCoordinating = fault.Errorf(fault.Unavailable, "the job's coordinator is out of reach")

func (s *Service) callCoordinator(ctx context.Context, job summary, request statusRequest) (summary, error) {
	if !s.node.View().Peer(job.Epoch.Coordinator).Up {
		return job, errNotCoordinating
	}
	return statusMethod.Call(ctx, s.node.Endpoint(), job.Epoch.Coordinator, request)
}

func (s *Service) handleStatus(ctx context.Context, _ peer.ID, request statusRequest) (summary, error) {
	r := s.runOf(request.ID)
	if r == nil {
		if job, found := s.summaryOf(request.ID); found && job.Status.State != Running {
			return job, nil
		}
		return summary{}, errNotCoordinating
	}
	if request.Cancel {
		r.stop(context.Canceled)
	}
	select {
	case <-r.ended:
		if r.snapshot().Status.State == Running {
			return summary{}, errNotCoordinating
		}
	case <-time.After(min(request.Wait, maxWait)):
	case <-ctx.Done():
	}
	state := r.snapshot()
	if !request.Log {
		state.Log = jobLog{}
	}
	return state, nil
}
