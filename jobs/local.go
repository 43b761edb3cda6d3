package jobs

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/format"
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
	program, err := spec.compile(splits)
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
	weights := make([]coord.Split, len(l.splits))
	for i, split := range l.splits {
		weights[i].Blocks = split.Blocks()
	}
	d := driver{
		coordinator: coord.New(status.ID, l.program.Plan, weights),
		plan:        l.program.Plan,
		splits:      l.splits,
		crew:        localSite{options, l.program},
		progress: func(p coord.Progress) {
			if status = status.with(p); options.Progress != nil {
				options.Progress(status)
			}
		},
	}
	_, err := d.run(ctx)
	if err == nil {
		err = os.WriteFile(filepath.Join(options.Dir, SuccessName), nil, 0o666)
	}
	return status.ended(err)
}

// localSite is both the crew and the site of a local job.
type localSite struct {
	LocalOptions
	program *mr.Program
}

func (s localSite) offers() ([]coord.Event, <-chan struct{}) {
	return []coord.Event{{Kind: coord.Joined, Worker: localWorker, Slots: Slots(s.Slots, s.Memory)}}, nil
}

func (localSite) up(peer.ID) bool { return true }

func (s localSite) work(ctx context.Context, id peer.ID, orders *mailbox, report func(worker.Report)) error {
	job := worker.New(s.Dir, s.Slots, s.Memory, func(int) {}).Begin(ctx, id, s.program, s, func(r worker.Report) {
		r.Event.Hopeless = true // there is no other machine to try
		report(r)
	})
	defer job.End()
	return orders.drain(ctx, job.Obey)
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

func (o localOutput) Wait() (_ worker.Part, err error) {
	if o.sync {
		err = o.Sync()
	}
	if o.sync && o.large {
		disk.Uncache(o.File)
	}
	return worker.Part{}, errors.Join(err, o.File.Close())
}
