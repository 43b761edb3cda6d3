package jobs

import (
	"context"
	"slices"
	"strings"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/plan"
)

// submitAttempts allows for coordinators that die just as they are chosen.
const submitAttempts = 3

var startMethod = rpc.Method[submission, Status]{Name: "jobs/start", Role: member.Member, Limit: 64 << 20}

// submission is a job with its input and output fixed, so that it sees a snapshot.
type submission struct {
	ID     string
	Spec   Spec
	Plan   plan.Plan
	Splits []format.Split
	Change names.Change // with no entries if the output is unnamed
}

// Submit hands a job to its coordinator, the live member nearest its ID, and
// returns its first status.
func (s *Service) Submit(ctx context.Context, spec Spec) (status Status, err error) {
	for range submitAttempts {
		job, failure := s.prepare(ctx, spec)
		if failure != nil {
			return status, failure
		}
		coordinator := s.node.View().Trusted().Nearest(job.ID, 1)[0]
		if status, err = startMethod.Call(ctx, s.node.Endpoint(), coordinator, job); !fault.Is(err, fault.Unavailable) {
			break
		}
		if started, missing := s.find(ctx, job.ID); missing == nil {
			return started.Status, nil // only the reply was lost
		}
	}
	return status, err
}

func (s *Service) prepare(ctx context.Context, spec Spec) (job submission, err error) {
	if spec, err = cleanSpec(spec); err != nil {
		return job, err
	}
	paths := slices.Clone(spec.Inputs)
	if spec.Output != "" {
		paths = append(paths, spec.Output)
	}
	tree, err := s.files.Tree(ctx, paths...)
	if err != nil {
		return job, err
	}
	job = submission{ID: newID(), Spec: spec}
	for _, input := range spec.Inputs {
		files, err := tree.DataFiles(input)
		if err != nil {
			return job, err
		}
		for _, file := range files {
			if err := spec.spares(file.Path); err != nil {
				return job, err
			}
			job.Splits = append(job.Splits, format.StoredSplits(names.Scheme+file.Path, file.File.Manifest)...)
		}
	}
	program, err := spec.compile(job.Splits)
	if err != nil {
		return job, err
	}
	draft := tree.NewDraft()
	if spec.Output != "" {
		err = draft.AddOutput(spec.Output, spec.Force)
	}
	job.Plan, job.Change = program.Plan, draft.Change
	return job, err
}

func cleanSpec(spec Spec) (_ Spec, err error) {
	if len(spec.Inputs) == 0 {
		return spec, fault.Errorf(fault.Invalid, "the job has no input")
	}
	options, err := blocks.Options{Copies: spec.Copies}.Resolve()
	if err == nil && spec.Output != "" {
		spec.Output, err = names.Clean(spec.Output)
	}
	spec.Copies, spec.Inputs = options.Copies, slices.Clone(spec.Inputs)
	for i := 0; err == nil && i < len(spec.Inputs); i++ {
		if spec.Inputs[i], err = names.Clean(spec.Inputs[i]); err == nil {
			err = spec.spares(spec.Inputs[i])
		}
	}
	return spec, err
}

// spares refuses to replace an output that has some of the input in it.
func (s Spec) spares(input string) error {
	if s.Force && s.Output != "" && strings.HasPrefix(input+"/", s.Output+"/") {
		return ErrOwnInput(names.Scheme + s.Output)
	}
	return nil
}
