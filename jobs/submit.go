package jobs

import (
	"cmp"
	"context"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/place"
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
	Code    shipped
	Warrant warrant
	Splits  []format.Split
	Change  names.Change // with no entries if the output is unnamed

	holders [][]peer.ID // of its blocks, as its coordinator found them
}

// blocks lists the job's input and code, each block once.
func (job *submission) blocks() (all []blocks.Placed) {
	seen := map[blocks.Placed]bool{}
	add := func(refs []block.Ref, policy place.Policy) {
		for _, b := range blocks.AppendBlocks(nil, refs, policy) {
			if !seen[b] {
				seen[b], all = true, append(all, b)
			}
		}
	}
	for _, split := range job.Splits {
		for _, e := range split {
			add(e.Blocks, e.Policy)
		}
	}
	for _, hash := range job.Plan.Code.Hashes() {
		add(job.Code[hash].Manifest.Blocks, job.Code[hash].Policy)
	}
	return all
}

// Submit hands a job to its coordinator, the live member nearest its ID, and
// returns its first status. From then on the job outlives any peer.
func (s *Service) Submit(ctx context.Context, spec Spec) (status Status, err error) {
	id := newID()
	defer s.files.Own(holdOf(id))() // its code is stored before it is on record
	job, err := s.prepare(ctx, id, spec)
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

// handleStart sets a job going while it stores it.
func (s *Service) handleStart(ctx context.Context, _ peer.ID, job submission) (Status, error) {
	program, err := s.load(job.Plan, job.Code)
	if err != nil {
		return Status{}, err
	}
	program.Close()
	if len(job.Splits) != job.Plan.Shape.Total().Splits || CheckID(job.ID) != nil || (job.Spec.Output == "") != (len(job.Change.Entries) == 0) ||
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
	err = r.announce(func() error {
		file, err := keep(ctx, r.site(job), job)
		r.update(func(m *summary) { m.Submission = file })
		return cmp.Or(err, <-held)
	})
	return r.snapshot().Status, err
}

func (s *Service) prepare(ctx context.Context, id string, spec Spec) (job submission, err error) {
	if spec, err = cleanSpec(spec); err != nil {
		return job, err
	}
	job = submission{ID: id, Release: s.release, Spec: spec}
	p := planner{spec: spec, builtins: s.compiler, host: s.host, locate: s.locator(nil)}
	described, err := p.describe(ctx)
	if err != nil {
		return job, err
	} else if spec.Print && !described.Plan.Printable() {
		return job, errUnprintable(spec.Job)
	}
	byPath, err := job.draft(ctx, s.files)
	if err != nil {
		return job, err
	}
	site := clusterSite{service: s, job: job.ID, copies: spec.Copies}
	program, splits, err := p.plan(ctx, described.Plan, byPath, format.Divider{Open: func(e format.Extent) (io.ReadCloser, error) { return site.Open(ctx, e) }})
	if err != nil {
		return job, err
	}
	program.Close()
	if job.Plan, job.Splits = program.Plan, splits; len(splits) > format.MaxSplits {
		return job, format.ErrTooManySplits
	}
	job.Warrant = s.warrantFor(id, job.Plan, spec.Require)
	if err = job.checkRunnable(s.node.View()); err == nil {
		job.Code, err = ship(ctx, site, job.Plan.Code, p.locate)
	}
	return job, err
}

// draft lists the files of each of the job's paths, and drafts its output, on one snapshot.
func (job *submission) draft(ctx context.Context, files *blocks.Service) (byPath [][]format.File, err error) {
	spec, paths := job.Spec, slices.Clone(job.Spec.Inputs)
	if spec.Output != "" {
		paths = append(paths, spec.Output)
	}
	job.Change, err = files.Draft(ctx, paths, func(tree names.Snapshot, draft *names.Draft) error {
		byPath = make([][]format.File, len(spec.Inputs))
		for i, input := range spec.Inputs {
			if err := tree.Glob(input, func(top names.Node) (err error) {
				if top.Path == input || !names.Hidden(path.Base(top.Path)) {
					byPath[i], err = spec.appendFiles(byPath[i], tree, top)
				}
				return err
			}); err != nil {
				return err
			}
		}
		if spec.Output == "" {
			return nil
		}
		return draft.AddOutput(spec.Output, blocks.Options{Force: spec.Force}.Fate())
	})
	return byPath, err
}

// appendFiles appends the data files at and below a node.
func (s Spec) appendFiles(files []format.File, tree names.Snapshot, top names.Node) ([]format.File, error) {
	for file := range tree.Files(top, names.Hidden) {
		if err := s.spares(file.Path); err != nil {
			return nil, err
		}
		files = append(files, format.File{Path: names.Scheme + file.Path, NameAt: len(names.Scheme) + NameAt(top.Path, file.Path), Size: file.File.Manifest.Size(), Stored: file.File})
		if len(files) > format.MaxSplits {
			return nil, format.ErrTooManySplits
		}
	}
	return files, nil
}

// NameAt returns where in a file's cluster path its name within an input starts.
func NameAt(input, file string) int {
	if input == file || !names.Within(file, input) {
		return len(file) - len(path.Base(file))
	}
	return len(strings.TrimSuffix(input, "/")) + 1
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
