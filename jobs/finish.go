package jobs

import (
	"context"
	"errors"
	"fmt"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/internal/worker"
)

// commit names all the parts in one record, so the output shows whole or not at all.
func (r *run) commit(ctx context.Context, job submission, parts []lineage.Result) (missing []int, err error) {
	s := r.service
	select {
	case <-r.announced:
	case <-ctx.Done():
	}
	if err := s.node.Refresh(ctx, topic); err != nil {
		return nil, err
	}
	if r.superseded() {
		return nil, worker.ErrReplaced
	}
	output, err := outputFiles(job.Plan, parts)
	if err != nil {
		return nil, err
	}
	files := make([]names.File, len(output), len(output)+1)
	for i, f := range output {
		if f.File == nil {
			return []int{f.result}, nil
		}
		files[i] = *f.File
	}
	defer func() { // the files that are missing become the results that have them
		for i, file := range missing {
			missing[i] = output[file].result
		}
	}()
	r.update(func(m *summary) { m.Status.Parts = len(files) })
	if job.Spec.Output == "" {
		return r.keepUnnamed(ctx, job, unnamed{Listing: listing(job.Plan, output), Parts: files})
	}
	if committed, err := s.files.OutputCommitted(job.Change.Write); committed || err != nil {
		return nil, err // the last coordinator got that far
	}
	if !job.Plan.Deterministic { // no other run would have this one's counters
		final := r.snapshot()
		r.commits++
		if final.Commits = r.commits; s.publish(ctx, final) != nil {
			return nil, errRetry
		}
	}
	copies, missing, err := s.files.CommitOutput(ctx, job.Change, func(i int) string {
		if i == len(output) {
			return SuccessName
		}
		return output[i].Name
	}, append(files, blocks.Options{Copies: job.Spec.Copies}.NewFile(nil)))
	r.update(func(m *summary) { m.Status.Copies = min(copies.Made, job.Spec.Copies) })
	if fault.Is(err, fault.Unavailable) { // peers were lost just then
		return nil, errRetry
	}
	return missing, err
}

func (r *run) keepUnnamed(ctx context.Context, job submission, output unnamed) (missing []int, err error) {
	if _, missing, err = r.service.files.HoldFiles(ctx, holdOf(r.id), output.Parts); err != nil || len(missing) > 0 {
		return missing, err
	}
	list, err := keep(ctx, r.site(job), output)
	if err == nil {
		r.update(func(m *summary) { m.Parts = list })
	}
	return nil, err
}

// conclude records the job's end, unless only the term has ended. It reports whether the
// job's holds can go.
func (r *run) conclude(err error) (free bool) {
	s := r.service
	if err != nil && r.ctx.Err() != nil && !r.unrecorded {
		err = context.Cause(r.ctx)
	}
	if errors.Is(err, worker.ErrReplaced) || errors.Is(err, errRetry) || errors.Is(err, errStopping) || err != nil && r.superseded() {
		s.node.Log().Info("stopped coordinating a job", "job", r.id, "why", err)
		return false
	}
	_, stranded := errors.AsType[coord.Stranded](err)
	final, err := s.finish(r.ctx, r.snapshot(), err, stranded && s.node.CutOff())
	if err != nil {
		s.node.Log().Error("cannot record a job's end", "job", r.id, "error", err)
		return false
	}
	r.update(func(m *summary) { *m = final })
	return !final.lingers()
}

// finish publishes a job's last summary. However it ended, it is done if its output exists.
func (s *Service) finish(ctx context.Context, m summary, outcome error, doubtful bool) (summary, error) {
	if outcome != nil {
		if committed, err := s.files.OutputCommitted(m.Change); err != nil {
			return m, err
		} else if committed {
			outcome, doubtful = nil, false
		}
	}
	if doubtful {
		outcome = fmt.Errorf("%w (most members are out of reach, so the job may be going on among them)", outcome)
	}
	if failed, ok := errors.AsType[coord.TaskFailed](outcome); ok {
		m.Evidence, m.Status.Debuggable = failed.Evidence, failed.Evidence != nil
	}
	m.Status, m.Doubtful = m.Status.ended(outcome), doubtful
	text := string(m.Status.State)
	if m.Status.Error != "" {
		text = fmt.Sprint(text, ": ", m.Status.Error)
	}
	m.Log = m.Log.with(s.node.Now(), text)
	s.node.Log().Info("a job ended", "job", m.Status.ID, "state", m.Status.State, "error", m.Status.Error)
	return m, s.publish(ctx, m)
}
