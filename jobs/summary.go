package jobs

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/wire"
	"github.com/shoalmr/shoal/jobs/internal/worker"
)

// topic is the ledger topic of all summaries. No path can be spelled like it.
const topic = "jobs"

// summary is a job's record in the ledger. Each of its coordinators writes one when it
// starts, and the last another when the job ends.
type summary struct {
	Status Status
	Log    jobLog
	Epoch  worker.Epoch
	Limits limits
	// Submission has the job itself, and Change is the ID of its output's draft.
	Submission *names.File
	Change     block.WriteID
	// Commits counts a running job's tries at naming an output. If there are any, the
	// status is that of the last.
	Commits uint16
	// Parts lists the files of an unnamed output.
	Parts *names.File
	// Evidence has the record that the job's own code has failed at.
	Evidence *names.File
	// Doubtful marks a failure that a coordinator met while it was cut off. The job
	// may be going on elsewhere, and then that counts.
	Doubtful bool
}

// over reports whether the job has ended for good.
func (m summary) over() bool { return m.Status.State != Running && !m.Doubtful }

// lingers reports whether the job's blocks may be wanted although it has ended.
func (m summary) lingers() bool { return m.Doubtful || m.Parts != nil }

// weight is how a summary's state ranks within an epoch.
func (m summary) weight() int {
	return slices.Index([]State{Running, Failed, Cancelled, Done}, m.Status.State)
}

// compare ranks two summaries of one job. An output that exists beats all else.
func (m summary) compare(other summary) int {
	finality := func(m summary) int {
		if m.over() {
			return m.weight()
		}
		return 0
	}
	return cmp.Or(finality(m)-finality(other), m.Epoch.Compare(other.Epoch), m.weight()-other.weight())
}

func (s *Service) checkSummary(r ledger.Record) error {
	if err := s.node.RequireMember(r.Author); err != nil {
		return err
	}
	if m, err := wire.Decode[summary](r.Body); err != nil || m.Status.ID != r.Subject || CheckID(r.Subject) != nil || m.weight() < 0 || m.Submission == nil {
		return fault.Errorf(fault.Invalid, "malformed job summary")
	}
	return nil
}

func (s *Service) noteSummary(tx *db.Tx, _ ledger.ID, r ledger.Record) error {
	tx.OnCommit(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		close(s.changed)
		s.changed = make(chan struct{})
		s.startMinding(r.Subject)
	})
	return nil
}

// news returns a channel that is closed when a summary next arrives.
func (s *Service) news() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

// publish works even when ctx has ended, as that is when a cancelled job's end is recorded.
func (s *Service) publish(ctx context.Context, m summary) error {
	record := ledger.Record{Kind: ledger.Jobs, Subject: m.Status.ID, Revision: uint64(m.Epoch.Number)<<18 | uint64(m.weight())<<16 | uint64(m.Commits), Body: wire.Encode(m)}
	if m.over() {
		record.Revision |= uint64(m.weight()) << 50
	}
	_, err := s.node.Publish(context.WithoutCancel(ctx), []ledger.Record{s.node.Sign(record)}, []string{topic}, nil)
	return err
}

// summaries returns what the ledger here says of one job or, for "", of all,
// oldest first.
func (s *Service) summaries(id string) ([]summary, error) {
	records, err := s.node.Ledger().About(ledger.Jobs, id)
	if err != nil {
		return nil, err
	}
	best := map[string]summary{}
	for _, r := range records {
		m, err := wire.Decode[summary](r.Body)
		if err != nil {
			return nil, err
		}
		if other, found := best[r.Subject]; !found || m.compare(other) > 0 {
			best[r.Subject] = m
		}
	}
	return slices.SortedFunc(maps.Values(best), func(a, b summary) int {
		return cmp.Or(a.Status.Started.Compare(b.Status.Started), cmp.Compare(a.Status.ID, b.Status.ID))
	}), nil
}

// summaryOf is for those who can look again if the ledger cannot be read.
func (s *Service) summaryOf(id string) (_ summary, found bool) {
	if all, _ := s.summaries(id); len(all) == 1 {
		return all[0], true
	}
	return summary{}, false
}

// find looks further for a job that is not known here.
func (s *Service) find(ctx context.Context, id string) (summary, error) {
	if err := cmp.Or(s.node.RequireMember(s.node.ID()), CheckID(id)); err != nil {
		return summary{}, err
	}
	all, err := s.summaries(id)
	if err == nil && len(all) == 0 {
		if err = s.node.Refresh(ctx, topic); err == nil {
			all, err = s.summaries(id)
		}
	}
	if len(all) == 0 {
		return summary{}, cmp.Or(err, errNoJob(id))
	}
	return all[0], nil
}
