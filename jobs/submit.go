package jobs

import (
	"context"
	"path"
	"slices"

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
	job = submission{ID: newID(), Spec: spec}
	job.Change, err = s.files.Draft(ctx, paths, func(tree names.Snapshot, draft *names.Draft) error {
		for _, input := range spec.Inputs {
			if err := tree.Glob(input, func(top names.Node) error { return job.read(tree, top, top.Path != input) }); err != nil {
				return err
			}
		}
		program, err := spec.compile(job.Splits)
		if err != nil {
			return err
		}
		if job.Plan = program.Plan; spec.Output == "" {
			return nil
		}
		return draft.AddOutput(spec.Output, blocks.Options{Force: spec.Force}.Fate())
	})
	return job, err
}

// read adds the data files at and below a node to the job's input.
func (job *submission) read(tree names.Snapshot, top names.Node, matched bool) error {
	if matched && names.Hidden(path.Base(top.Path)) {
		return nil
	}
	for file := range tree.Files(top, names.Hidden) {
		if err := job.Spec.spares(file.Path); err != nil {
			return err
		}
		job.Splits = append(job.Splits, format.StoredSplits(names.Scheme+file.Path, file.File.Manifest, file.File.Policy)...)
		if len(job.Splits) > maxSplits {
			return fault.Errorf(fault.Invalid, "a job may read up to %d blocks, and this one has more", maxSplits)
		}
	}
	return nil
}

func cleanSpec(spec Spec) (_ Spec, err error) {
	if len(spec.Inputs) == 0 {
		return spec, fault.Errorf(fault.Invalid, "the job has no input")
	}
	options := blocks.Options{Copies: spec.Copies}
	if err = options.Check(); err == nil && spec.Output != "" {
		spec.Output, err = names.Clean(spec.Output)
	}
	spec.Copies, spec.Inputs = options.NewFile(nil).Policy.Copies, slices.Clone(spec.Inputs)
	for i := 0; err == nil && i < len(spec.Inputs); i++ {
		if spec.Inputs[i], err = names.Clean(spec.Inputs[i]); err == nil {
			err = spec.spares(spec.Inputs[i])
		}
	}
	return spec, err
}

// spares refuses to replace an output that has some of the input in it.
func (s Spec) spares(input string) error {
	if s.Force && s.Output != "" && s.Output != names.Root && names.Within(input, s.Output) {
		return ErrOwnInput(names.Scheme + s.Output)
	}
	return nil
}
