package jobs

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/jobs/builtin"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/internal/worker"
	"github.com/shoalmr/shoal/jobs/mr"
)

// localWorker stands for this process where the engine expects a peer.
const localWorker = peer.ID("local")

// The output of a job over largeJob bytes is not left in the system's cache,
// where it would take as much memory again as the shuffle.
const largeJob = 256 << 20

// Local is a job on this machine's files.
type Local struct {
	spec    Spec
	splits  []format.Split
	program *mr.Program
}

// PlanLocal finds a job's input, which is read in place in splits of the given size.
func PlanLocal(spec Spec, splitSize int64) (*Local, error) {
	splits, err := format.LocalSplits(spec.Inputs, splitSize)
	if err != nil {
		return nil, err
	}
	program, err := spec.compile(builtin.Compile, splits)
	return &Local{spec, splits, program}, err
}

// Files returns the files that the job reads.
func (l *Local) Files() (files []string) {
	for _, split := range l.splits {
		for _, extent := range split {
			files = append(files, extent.File)
		}
	}
	return slices.Compact(files)
}

// LocalOptions say where and with what a local job runs.
type LocalOptions struct {
	Dir      string // an empty folder for the parts, and for spills meanwhile
	Sync     bool   // make the parts durable
	Slots    int
	Memory   int64
	Progress func(Status)
}

// Run runs the job and returns its final status. The parts in the folder are
// whole only if the state is Done.
func (l *Local) Run(ctx context.Context, options LocalOptions) Status {
	status := newStatus(newID(), l.spec, l.program.Plan, l.splits)
	site := localSite{options, l.program, l.spec.limits().Timeout}
	d := driver{
		job:    coord.Job{ID: status.ID, Plan: l.program.Plan, Splits: weigh(l.splits)},
		splits: l.splits, crew: site, log: func(string) {},
		progress: func(p coord.Progress) {
			if status = status.with(p); options.Progress != nil {
				options.Progress(status)
			}
		},
		publish: func(context.Context, []lineage.Result) ([]int, error) {
			return nil, os.WriteFile(filepath.Join(options.Dir, SuccessName), nil, 0o666)
		},
	}
	err := d.run(ctx)
	return status.ended(err)
}

// localSite is both the crew and the site of a local job.
type localSite struct {
	LocalOptions
	program *mr.Program
	timeout time.Duration
}

func (s localSite) recruits() []recruit {
	return []recruit{{id: localWorker, name: "this machine", slots: Slots(s.Slots, s.Memory)}}
}

func (s localSite) work(ctx context.Context, id peer.ID, orders *mailbox[worker.Order], report func(coord.Event)) error {
	machine := worker.New(worker.Config{Dir: s.Dir, Slots: s.Slots, Memory: s.Memory, Load: func(int) {}})
	job := machine.Begin(ctx, worker.Assignment{Self: id, Program: s.program, Site: s, Timeout: s.timeout})
	defer job.End()
	return obeyHere(ctx, job, worker.Epoch{}, orders, report)
}

func (localSite) CreateTemporary(context.Context) (worker.Output, error) {
	return nil, errors.New("a local job stores no blocks")
}

func (localSite) Dial(context.Context, peer.ID) (*rpc.Stream, error) {
	return nil, errors.New("a local job has no other workers")
}

func (localSite) Open(_ context.Context, e format.Extent) (worker.Input, error) {
	r, err := format.OpenLocal(e)
	return localInput{r}, err
}

type localInput struct{ io.ReadCloser }

func (localInput) Remote() bool { return false }

func (s localSite) Create(_ context.Context, part int) (worker.Output, error) {
	f, err := os.Create(filepath.Join(s.Dir, PartName(part, s.program.Plan.Parts())))
	return localOutput{f, s.Sync, s.program.Plan.Shape.Bytes > largeJob}, err
}

type localOutput struct {
	*os.File
	sync, large bool
}

func (localOutput) Close() error { return nil }

func (o localOutput) Wait() (_ *names.File, err error) {
	if o.sync {
		err = o.Sync()
	}
	if o.sync && o.large {
		disk.Uncache(o.File)
	}
	return nil, errors.Join(err, o.File.Close())
}
