package jobs

import (
	"context"
	"fmt"
	"time"

	"github.com/shoalmr/shoal/jobs/internal/coord"
)

// takeOver makes this peer a job's coordinator.
func (s *Service) takeOver(job summary, epoch uint32) {
	view := s.node.View()
	text := fmt.Sprintf("%s takes over from %s", view.Label(s.node.ID()), view.Label(job.Epoch.Coordinator))
	if job.Epoch.Coordinator == s.node.ID() {
		text = view.Label(s.node.ID()) + " takes the job up again"
	}
	job.Status.State, job.Status.Error, job.Doubtful = Running, "", false
	job.Log, job.Status.Takeovers = job.Log.with(s.node.Now(), text), job.Status.Takeovers+1
	if r := s.startRun(job, epoch, (*run).recall); r != nil {
		s.node.Log().Info("taking a job over", "job", r.id, "from", view.Label(job.Epoch.Coordinator))
		if err := r.announce(func() error { return nil }); err != nil {
			s.node.Log().Warn("cannot record the takeover of a job", "job", r.id, "error", err)
			select { // so that the other deputies get their turns
			case <-time.After(lostAfter):
			case <-s.ctx.Done():
			}
		}
	}
}

// recall reads the job that an earlier coordinator stored, and finds its input.
func (r *run) recall() (submission, error) {
	const lacking = "the job's record is out of reach; start the peers that 'shoal peers' shows as down"
	s, state := r.service, r.snapshot()
	for start := time.Now(); ; {
		job, err := kept[submission](r.ctx, s.files, state.Submission)
		if err == nil {
			job.holders, err = s.files.Hold(r.ctx, holdOf(r.id), job.blocks())
			return job, err
		}
		if time.Since(start) >= state.Limits.Wait {
			return job, coord.Stranded(lacking)
		}
		r.update(func(m *summary) { m.Status.Waiting = lacking })
		select {
		case <-r.ctx.Done():
			return job, context.Cause(r.ctx)
		case <-s.node.Changed():
		case <-time.After(min(max(time.Since(start)/4, turnTime/4), lostAfter)):
		}
	}
}
