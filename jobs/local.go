package jobs

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/jobs/builtin"
	"github.com/shoalmr/shoal/jobs/internal/command"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/internal/sandbox"
	"github.com/shoalmr/shoal/jobs/internal/worker"
	"github.com/shoalmr/shoal/jobs/mr"
)

// localWorker stands for this process where the engine expects a peer.
const localWorker = peer.ID("local")

// Machine is what a job that runs in this process has.
type Machine struct {
	Code Paths
	// Saved has the files that hold those of the inputs that are streams.
	Saved  map[string]string
	Slots  int
	Memory int64
	// Log is given what the job's code prints.
	Log func(line string)
	// Scratch makes a folder for commands to run in, and they find the user's peer in Home.
	Scratch func() (string, error)
	Home    string
}

func (m Machine) planner(spec Spec) planner {
	return planner{spec, builtin.Compile, sandbox.NewHost(Slots(m.Slots, m.Memory), m.Memory), command.Host{Scratch: m.Scratch, Home: m.Home}, m.Code.locator(), m.Log}
}

// Check refuses a job whose code, parameters or options are wrong, without looking at its input.
func (m Machine) Check(ctx context.Context, spec Spec) error {
	_, err := m.planner(spec).describe(ctx)
	return err
}

// Local is a job on this machine's files.
type Local struct {
	id      string
	machine Machine
	spec    Spec
	splits  []format.Split
	program *mr.Program
}

// Plan finds a job's input, which is read in place in splits of the given size. The
// caller must call Close.
func (m Machine) Plan(ctx context.Context, spec Spec, splitSize int64) (*Local, error) {
	p := m.planner(spec)
	described, err := p.describe(ctx)
	if err != nil {
		return nil, err
	} else if spec.Print && !described.Plan.Printable() {
		return nil, errUnprintable(spec.Job)
	}
	byPath := make([][]format.File, len(spec.Inputs))
	for i, input := range spec.Inputs {
		if byPath[i], err = format.LocalFiles(cmp.Or(m.Saved[input], input)); err != nil {
			return nil, err
		} else if saved := m.Saved[input]; saved != "" {
			byPath[i] = []format.File{{Path: input, Saved: saved, Size: byPath[i][0].Size}}
		}
	}
	program, splits, err := p.plan(ctx, described.Plan, byPath, format.Divider{Open: openLocal, LocalSize: splitSize})
	return &Local{newID(), m, spec, splits, program}, err
}

func openLocal(e format.Extent) (io.ReadCloser, error) { return format.OpenLocal(e) }

// Close ends the job's processes.
func (l *Local) Close() { l.program.Close() }

// Files returns the files that the job reads.
func (l *Local) Files() (files []string) {
	for _, split := range l.splits {
		for _, extent := range split {
			files = append(files, extent.File)
		}
	}
	return slices.Compact(files)
}

// LocalOptions say where a local job writes.
type LocalOptions struct {
	Dir      string // an empty folder for the output, and for spills meanwhile
	Sync     bool   // sync the output's files
	Progress func(Status)
}

// Run runs the job, and returns its final status and the files of its output. Those in
// the folder are whole only if the state is Done.
func (l *Local) Run(ctx context.Context, options LocalOptions) (_ Status, output Listing) {
	graph := l.program.Plan
	status, site := newStatus(l.id, l.spec, graph, l.splits), localSite{options, l}
	d := driver{
		job:    coord.Job{ID: status.ID, Plan: graph, Splits: weigh(l.splits)},
		splits: l.splits, crew: site, log: func(string) {}, printed: l.machine.Log,
		progress: func(p coord.Progress) {
			if status = status.with(p); options.Progress != nil {
				options.Progress(status)
			}
		},
		publish: func(_ context.Context, results []lineage.Result) ([]int, error) {
			files, err := outputFiles(graph, results)
			if err != nil {
				return nil, err
			}
			output, status.Parts = listing(graph, files), len(files)
			return nil, site.finish(results, files)
		},
	}
	err := d.run(ctx)
	return status.ended(err), output
}

func (s localSite) recruits() []recruit {
	return []recruit{{id: localWorker, name: "this machine", slots: Slots(s.job.machine.Slots, s.job.machine.Memory)}}
}

func (s localSite) work(ctx context.Context, id peer.ID, orders *mailbox[worker.Order], report func(coord.Event)) error {
	machine := worker.New(worker.Config{Dir: s.Dir, Slots: s.job.machine.Slots, Memory: s.job.machine.Memory, Load: func(int) {}})
	job := machine.Begin(ctx, worker.Assignment{ID: s.job.id, Self: id, Program: s.job.program, Site: s, Timeout: s.job.spec.limits().Timeout})
	defer job.End()
	return obeyHere(ctx, job, worker.Epoch{}, orders, report)
}
