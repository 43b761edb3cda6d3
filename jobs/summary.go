package jobs

import (
	"context"
	"errors"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/wire"
)

// topic is the ledger topic of all summaries. No path can be spelled like it.
const topic = "jobs"

// summary is a job's record in the ledger, written by its coordinator when it
// starts and again when it ends.
type summary struct {
	Status Status
	Write  block.WriteID
}

func (s *Service) checkSummary(r ledger.Record) error {
	if err := s.node.RequireMember(r.Author); err != nil {
		return err
	}
	if m, err := wire.Decode[summary](r.Body); err != nil || m.Status.ID != r.Subject || r.Subject == "" {
		return fault.Errorf(fault.Invalid, "malformed job summary")
	}
	return nil
}

// publish works even when ctx has ended, as that is when a cancelled job's end is recorded.
func (s *Service) publish(ctx context.Context, m summary) error {
	record := ledger.Record{Kind: ledger.Jobs, Subject: m.Status.ID, Body: wire.Encode(m)}
	if m.Status.State != Running {
		record.Revision = 1
	}
	_, err := s.node.Publish(context.WithoutCancel(ctx), []ledger.Record{s.node.Sign(record)}, []string{topic}, nil)
	return err
}

// known is a summary and the peer that wrote it.
type known struct {
	summary
	coordinator peer.ID
}

// summaries returns what the ledger here says of one job or, for "", of all,
// oldest first.
func (s *Service) summaries(id string) ([]known, error) {
	records, err := s.node.Ledger().About(ledger.Jobs, id)
	if err != nil {
		return nil, err
	}
	all := make([]known, len(records))
	for i, r := range records {
		if all[i].summary, err = wire.Decode[summary](r.Body); err != nil {
			return nil, err
		}
		all[i].coordinator = r.Author
	}
	slices.SortFunc(all, func(a, b known) int { return a.Status.Started.Compare(b.Status.Started) })
	return all, nil
}

func (s *Service) settleInterrupted(ctx context.Context) {
	all, err := s.summaries("")
	for _, job := range all {
		if job.coordinator == s.node.ID() && job.Status.State == Running && s.runOf(job.Status.ID) == nil {
			_, failure := s.settle(ctx, job.Status.ID)
			err = errors.Join(err, failure)
		}
	}
	if err != nil {
		s.node.Log().Warn("cannot settle interrupted jobs", "error", err)
	}
}

// settle returns the final status of a job that this peer is no longer running,
// and gives it one if a crash left it without.
func (s *Service) settle(ctx context.Context, id string) (Status, error) {
	job, err := s.find(ctx, id)
	if err != nil || job.Status.State != Running || job.coordinator != s.node.ID() {
		return job.Status, err
	}
	// The coordinator's own ledger is the first to hear of a commit.
	if committed, err := s.files.Committed(job.Write); err != nil {
		return Status{}, err
	} else if job.Status.State = Done; !committed {
		job.Status.State, job.Status.Error = Failed, "its coordinator was restarted; run the job again"
		s.files.Abandon(ctx, job.Write)
	}
	return job.Status, s.publish(ctx, job.summary)
}
