package jobs

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/internal/worker"
)

// These end a term, and leave the job to the next.
var (
	errStopping = fault.Errorf(fault.Unavailable, "the peer is stopping")
	errRetry    = errors.New("a record could not be written")
)

// The tasks of a sweep over a file of up to smallInput bytes run anywhere, as fetching it costs little.
const smallInput = 1 << 20

// run is this peer's term as a job's coordinator.
type run struct {
	service *Service
	id      string
	epoch   worker.Epoch
	ctx     context.Context
	stop    context.CancelCauseFunc
	// announced is closed once the ledger has the term, and ended once that is over.
	announced, ended chan struct{}
	commits          uint16
	unrecorded       bool // announcing it failed

	mu    sync.Mutex
	state summary
	awake time.Time // when this peer was last seen to be running
}

func (r *run) snapshot() summary {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}

func (r *run) update(change func(*summary)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.state)
}

func (r *run) log(text string) {
	r.update(func(m *summary) { m.Log = m.Log.with(r.service.node.Now(), text) })
}

func (r *run) site(job submission) clusterSite {
	return clusterSite{r.service, r.id, job.Spec.Copies, job.Code}
}

// startRun begins a term. It returns nil if this peer has one, or is stopping. The
// caller must call announce.
func (s *Service) startRun(state summary, epoch uint32, submitted func(*run) (submission, error)) *run {
	r := &run{
		service: s, id: state.Status.ID, epoch: worker.Epoch{Number: epoch, Coordinator: s.node.ID()},
		announced: make(chan struct{}), ended: make(chan struct{}), state: state, awake: s.wallClock(),
	}
	r.state.Epoch, r.state.Status.Coordinator = r.epoch, s.node.ID().String()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil || s.runs[r.id] != nil {
		return nil
	}
	r.ctx, r.stop = context.WithCancelCause(s.ctx)
	s.runs[r.id] = r
	s.busy.Go(func() {
		job, err := submitted(r)
		if err == nil {
			err = r.drive(job)
		}
		<-r.announced
		if r.unrecorded {
			err = errRetry
		}
		freed := r.conclude(err)
		r.stop(nil)
		s.mu.Lock()
		delete(s.runs, r.id)
		s.mu.Unlock()
		if close(r.ended); freed {
			s.files.Abandon(s.ctx, holdOf(r.id))
		}
	})
	return r
}

// announce records the term in the ledger, or ends it if prepare or that fails.
func (r *run) announce(prepare func() error) error {
	defer close(r.announced)
	err := prepare()
	if err == nil {
		err = r.service.publish(r.ctx, r.snapshot())
	}
	if r.unrecorded = err != nil; r.unrecorded {
		r.stop(errRetry)
	}
	return err
}

func (s *Service) runOf(id string) *run {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs[id]
}

func (r *run) drive(job submission) error {
	s, before := r.service, r.snapshot().Status
	if r.commits = r.snapshot().Commits; r.commits > 0 {
		if committed, err := s.files.OutputCommitted(job.Change.Write); committed || err != nil {
			return err
		}
		r.update(func(m *summary) { m.Commits = 0 })
	}
	a := assignment{Job: r.id, Epoch: r.epoch, Release: job.Release, Plan: job.Plan, Code: job.Code, Warrant: job.Warrant, Copies: job.Spec.Copies, Timeout: job.Spec.limits().Timeout}
	if job.Plan.Deterministic && !job.Spec.NoCache {
		a.Keys = lineage.Keys(job.Plan, job.Splits, job.Spec.Copies)
		a.Series = lineage.KeyOf(Spec{Job: job.Spec.Job, Params: job.Spec.Params, Inputs: job.Spec.Inputs})
	}
	d := driver{
		job:    coord.Job{ID: r.id, Epoch: r.epoch.Number, Plan: job.Plan, Splits: weigh(job.Splits), Wait: job.Spec.limits().Wait, Stores: true},
		splits: job.Splits, crew: clusterCrew{s, a}, log: r.log,
		progress: func(p coord.Progress) {
			p.Rerun += before.Maps.Rerun
			r.update(func(m *summary) { m.Status = m.Status.with(p) })
		},
		publish: func(ctx context.Context, parts []lineage.Result) ([]int, error) { return r.commit(ctx, job, parts) },
	}
	if a.Keys != nil {
		d.job.Series = string(a.Series[:])
	}
	all, holders := job.blocks(), map[block.ID][]peer.ID{}
	for i, b := range all {
		holders[b.ID] = job.holders[i]
	}
	for i, split := range job.Splits { // a split of several blocks is placed by its first
		if e := split[0]; len(e.Blocks) > 0 && (e.Take == 0 || e.Size > smallInput) {
			d.job.Splits[i].Holders = holders[e.Blocks[0].ID]
		}
	}
	ctx, stop := context.WithCancel(r.ctx)
	var holding sync.WaitGroup
	defer holding.Wait()
	defer stop()
	holding.Go(func() { r.holdLateInput(ctx, all, job.holders) })
	return d.run(ctx)
}

// superseded reports whether the term is over, as the job has moved on or this peer has
// slept and cannot know that it has not.
func (r *run) superseded() bool {
	known, found := r.service.summaryOf(r.id)
	return r.slept() || found && (known.over() || known.Epoch.Compare(r.epoch) > 0)
}

// slept reports whether there has been a long gap between its calls.
func (r *run) slept() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.service.wallClock()
	if now.Sub(r.awake) > staleAfter {
		return true
	}
	r.awake = now
	return false
}
