package jobs

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/worker"
)

// run is a job that this peer coordinates.
type run struct {
	cancel context.CancelFunc
	ended  chan struct{}
	gone   chan struct{} // closed once all that it kept is freed
	// An unnamed output, set before ended is closed, is kept until the run is cancelled.
	parts  []worker.Part
	expiry *time.Timer

	mu     sync.Mutex
	status Status
}

func (r *run) snapshot() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status
}

func (s *Service) handleStart(ctx context.Context, _ peer.ID, job submission) (Status, error) {
	if _, err := recompile(job.Plan); err != nil {
		return Status{}, err
	}
	if len(job.Splits) != job.Plan.Shape.Splits || CheckID(job.ID) != nil || slices.ContainsFunc(job.Splits, func(s format.Split) bool { return !s.Stored() }) {
		return Status{}, fault.Errorf(fault.Invalid, "malformed job")
	}
	status := newStatus(job.ID, job.Spec, job.Plan, job.Splits)
	status.Coordinator = s.node.ID().String()
	running, cancel := context.WithCancel(s.ctx)
	r := &run{cancel: cancel, ended: make(chan struct{}), gone: make(chan struct{}), status: status}

	s.mu.Lock()
	_, taken := s.runs[job.ID]
	if !taken {
		s.runs[job.ID] = r
	}
	s.mu.Unlock()
	if taken {
		cancel()
		return Status{}, fault.Errorf(fault.Exists, "job %s is already running", job.ID)
	}
	if !s.spawn(func(ctx context.Context) {
		defer s.forget(job.ID)
		defer s.files.Own(job.Change.Write)()
		s.coordinate(running, job, r)
		if r.expiry != nil {
			<-running.Done()
			r.expiry.Stop()
			s.files.Abandon(ctx, job.Change.Write)
		}
	}) {
		s.forget(job.ID)
		return Status{}, fault.Errorf(fault.Unavailable, "the coordinator is stopping")
	}
	if err := s.publish(ctx, summary{status, job.Change.Write}); err != nil {
		cancel()
		return Status{}, err
	}
	return status, nil
}

func (s *Service) forget(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs[id].cancel()
	close(s.runs[id].gone)
	delete(s.runs, id)
}

// coordinate sees a job through to its final summary.
func (s *Service) coordinate(ctx context.Context, job submission, r *run) {
	parts, err := s.drive(ctx, job, r)
	status := r.snapshot()
	if err != nil {
		s.files.Abandon(ctx, job.Change.Write)
	} else if job.Spec.Output != "" {
		status.Copies, err = s.commit(ctx, job, parts)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	status = status.ended(err)
	s.node.Log().Info("a job ended", "job", job.ID, "state", status.State, "error", status.Error)
	if err := s.publish(ctx, summary{status, job.Change.Write}); err != nil {
		s.node.Log().Error("cannot record a job's end", "job", job.ID, "error", err)
	}
	if err == nil && job.Spec.Output == "" {
		r.parts, r.expiry = parts, time.AfterFunc(collectionTime, r.cancel)
	}
	r.mu.Lock()
	r.status = status
	r.mu.Unlock()
	close(r.ended)
}

func (s *Service) drive(ctx context.Context, job submission, r *run) ([]worker.Part, error) {
	// A split of several blocks is placed by its first.
	first := make([]blocks.Placed, len(job.Splits))
	for i, split := range job.Splits {
		first[i] = blocks.Placed{Ref: split[0].Blocks[0], Policy: split[0].Policy}
	}
	holders, err := s.files.Locate(ctx, first)
	if err != nil {
		return nil, err
	}
	splits := make([]coord.Split, len(job.Splits))
	for i, split := range job.Splits {
		splits[i] = coord.Split{Holders: holders[i], Blocks: split.Blocks(), Zone: split[0].Policy.Zone}
	}
	d := driver{
		coordinator: coord.New(job.ID, job.Plan, splits),
		plan:        job.Plan,
		splits:      job.Splits,
		crew:        clusterCrew{s, assignment{Job: job.ID, Plan: job.Plan, Write: job.Change.Write, Copies: job.Spec.Copies, Coordinator: s.node.ID()}},
		progress: func(p coord.Progress) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.status = r.status.with(p)
		},
	}
	return d.run(ctx)
}

// commit names all the parts in one record, so the output shows whole or not at all.
func (s *Service) commit(ctx context.Context, job submission, parts []worker.Part) (copies int, err error) {
	var stored blocks.Stored
	draft := s.files.Resume(job.Change)
	for i, part := range parts {
		draft.AddToOutput(PartName(i, len(parts)), part.File)
		stored.Add(part.Stored)
	}
	draft.AddToOutput(SuccessName, blocks.Options{Copies: job.Spec.Copies}.NewFile(nil))
	made, err := s.files.Commit(ctx, draft, stored)
	return min(made.Made, job.Spec.Copies), err
}
