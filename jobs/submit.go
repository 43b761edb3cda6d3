package jobs

import (
	"cmp"
	"context"
	"path"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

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
	ID      string
	Release string // of the submitter
	Spec    Spec
	Plan    plan.Plan
	Splits  []format.Split
	Change  names.Change // with no entries if the output is unnamed

	holders [][]peer.ID // of its blocks, as its coordinator found them
}

func (job *submission) blocks() (all []blocks.Placed) {
	for _, split := range job.Splits {
		for _, e := range split {
			all = blocks.AppendBlocks(all, e.Blocks, e.Policy)
		}
	}
	return all
}

// Submit hands a job to its coordinator, the live member nearest its ID, and
// returns its first status. From then on the job outlives any peer.
func (s *Service) Submit(ctx context.Context, spec Spec) (status Status, err error) {
	job, err := s.prepare(ctx, spec)
	if err == nil {
		err = job.checkRunnable(s.node.View())
	}
	if err != nil {
		return status, err
	}
	for _, coordinator := range s.node.View().Trusted().Nearest(job.ID, submitAttempts) {
		if status, err = startMethod.Call(ctx, s.node.Endpoint(), coordinator, job); !fault.Is(err, fault.Unavailable) {
			break
		}
		if started, missing := s.find(ctx, job.ID); missing == nil {
			return started.Status, nil // only the reply was lost
		}
	}
	return status, err
}

// checkRunnable refuses a job that no member could run, even if all were up.
func (job *submission) checkRunnable(view member.View) error {
	zones := map[string]bool{}
	for _, p := range view.Peers() {
		if works(p) {
			zones[p.Zone] = true
		}
	}
	if len(zones) == 0 {
		return fault.Errorf(fault.Invalid, "no member has a slot to run the job; restart one with --slots 1 or more")
	}
	for _, split := range job.Splits {
		if zone := split[0].Policy.Zone; zone != "" && !zones[zone] {
			return fault.Errorf(fault.Invalid, "%s is pinned to the zone %q, where no member has a slot; restart one there with --slots 1 or more", split[0].File, zone)
		}
	}
	return nil
}

// handleStart sets a job going while it stores it.
func (s *Service) handleStart(ctx context.Context, _ peer.ID, job submission) (Status, error) {
	if _, err := s.recompile(job.Plan); err != nil {
		return Status{}, err
	}
	if len(job.Splits) != job.Plan.Shape.Splits || CheckID(job.ID) != nil || (job.Spec.Output == "") != (len(job.Change.Entries) == 0) ||
		slices.ContainsFunc(job.Splits, func(s format.Split) bool { return !s.Stored() }) {
		return Status{}, fault.Errorf(fault.Invalid, "malformed job")
	}
	state := summary{Status: newStatus(job.ID, job.Spec, job.Plan, job.Splits), Limits: job.Spec.limits(), Change: job.Change.Write}
	state.Log = state.Log.with(s.node.Now(), s.node.View().Label(s.node.ID())+" coordinates")
	held := make(chan error, 1)
	r := s.startRun(state, 1, func(r *run) (_ submission, err error) {
		located := job
		located.holders, err = s.files.Hold(r.ctx, holdOf(job.ID), job.blocks())
		held <- err
		return located, err
	})
	if r == nil {
		return Status{}, errStopping
	}
	err := r.announce(func() error {
		file, err := keep(ctx, r.site(job), job)
		r.update(func(m *summary) { m.Submission = file })
		return cmp.Or(err, <-held)
	})
	return r.snapshot().Status, err
}

func (s *Service) prepare(ctx context.Context, spec Spec) (job submission, err error) {
	if spec, err = cleanSpec(spec); err != nil {
		return job, err
	}
	paths := slices.Clone(spec.Inputs)
	if spec.Output != "" {
		paths = append(paths, spec.Output)
	}
	job = submission{ID: newID(), Release: s.release, Spec: spec}
	job.Change, err = s.files.Draft(ctx, paths, func(tree names.Snapshot, draft *names.Draft) error {
		for _, input := range spec.Inputs {
			if err := tree.Glob(input, func(top names.Node) error { return job.read(tree, top, top.Path != input) }); err != nil {
				return err
			}
		}
		program, err := spec.compile(s.compiler, job.Splits)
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
	if l := spec.limits(); l.Wait < 0 || l.Timeout < 0 {
		return spec, fault.Errorf(fault.Invalid, "a job's times cannot be negative")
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
