package jobs

import (
	"context"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Listing names the files of a job's output, in the order in which they are printed.
type Listing struct {
	Names []string `json:"names"`
	// Headed is set if each file that is not empty starts with a header line.
	Headed bool `json:"headed"`
}

func listing(p plan.Plan, files []outputFile) Listing {
	l := Listing{Names: make([]string, len(files)), Headed: p.Headed}
	for i, f := range files {
		l.Names[i] = f.Name
	}
	return l
}

// unnamed is a job's output that has no path.
type unnamed struct {
	job     string
	Listing Listing
	Parts   []names.File
}

func (s *Service) unnamed(ctx context.Context, id string) (*unnamed, error) {
	if output := s.collecting.Load(); output != nil && output.job == id {
		return output, nil
	}
	job, err := s.ask(ctx, statusRequest{ID: id}, lostAfter)
	if err != nil {
		return nil, err
	} else if job.Parts == nil {
		return nil, fault.Errorf(fault.NotFound, "job %s keeps no parts", id)
	}
	output, err := kept[unnamed](ctx, s.files, job.Parts)
	if err != nil {
		return nil, fault.Errorf(fault.NotFound, "the output of job %s has been freed, or is out of reach; run the job again", id)
	}
	output.job = id
	s.collecting.Store(&output)
	return &output, nil
}

// Parts lists a finished job's unnamed output.
func (s *Service) Parts(ctx context.Context, id string) (Listing, error) {
	output, err := s.unnamed(ctx, id)
	if err != nil {
		return Listing{}, err
	}
	return output.Listing, nil
}

// Part returns one of the files that Parts lists.
func (s *Service) Part(ctx context.Context, id string, part int) (names.File, error) {
	output, err := s.unnamed(ctx, id)
	if err != nil {
		return names.File{}, err
	} else if part < 0 || part >= len(output.Parts) {
		return names.File{}, fault.Errorf(fault.NotFound, "job %s keeps no part %d", id, part)
	}
	return output.Parts[part], nil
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
