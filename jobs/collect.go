package jobs

import (
	"context"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/fault"
)

// unnamed is the parts of a job's output that has no path.
type unnamed struct {
	job   string
	parts []names.File
}

// Part returns one part of a finished job's unnamed output.
func (s *Service) Part(ctx context.Context, id string, part int) (names.File, error) {
	output := s.collecting.Load()
	if output == nil || output.job != id {
		job, err := s.ask(ctx, statusRequest{ID: id}, lostAfter)
		if err != nil {
			return names.File{}, err
		}
		if output = (&unnamed{job: id}); job.Parts != nil {
			if output.parts, err = kept[[]names.File](ctx, s.files, job.Parts); err != nil {
				return names.File{}, fault.Errorf(fault.NotFound, "the output of job %s has been freed, or is out of reach; run the job again", id)
			}
			s.collecting.Store(output)
		}
	}
	if part < 0 || part >= len(output.parts) {
		return names.File{}, fault.Errorf(fault.NotFound, "job %s keeps no part %d", id, part)
	}
	return output.parts[part], nil
}

// Discard frees a job's unnamed output, and returns when it is gone.
func (s *Service) Discard(ctx context.Context, id string) error {
	job, err := s.ask(ctx, statusRequest{ID: id}, lostAfter)
	if err == nil && job.Status.State == Done {
		s.collecting.Store(nil)
		s.files.Abandon(ctx, holdOf(id))
	}
	return err
}
