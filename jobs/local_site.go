package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/internal/rehearse"
	"github.com/shoalmr/shoal/jobs/internal/worker"
	"github.com/shoalmr/shoal/jobs/plan"
)

// The output of a job over largeJob bytes is not left in the system's cache,
// where it would take as much memory again as the shuffle.
const largeJob = 256 << 20

// localSite is both the crew and the site of a local job.
type localSite struct {
	LocalOptions
	job *Local
}

func (localSite) Keep(context.Context, func(io.Writer) error) (*names.File, error) {
	return nil, errors.New("a local job stores no blocks")
}

func (localSite) KeepEvidence(context.Context, *rehearse.Case, string) *names.File { return nil }

func (localSite) Dial(context.Context, peer.ID) (*rpc.Stream, error) {
	return nil, errors.New("a local job has no other workers")
}

func (localSite) Open(_ context.Context, e format.Extent) (worker.Input, error) {
	return format.OpenLocal(e)
}

// unnamed is where files wait for their names, which tasks must not take from each other.
// No job can write to it, as it has the name of the mark that replaces it.
func (s localSite) unnamed() string { return filepath.Join(s.Dir, SuccessName) }

func (s localSite) waiting(stage, task, file int) string {
	return filepath.Join(s.unnamed(), fmt.Sprint(stage, "-", task, "-", file))
}

func (s localSite) Create(_ context.Context, stage, task int) (worker.Output, error) {
	return &localOutput{site: s, stage: stage, task: task}, os.MkdirAll(s.unnamed(), 0o777)
}

// finish gives the files their names, and marks the folder as whole.
func (s localSite) finish(results []lineage.Result, files []outputFile) error {
	for _, f := range files {
		path, err := plan.LocalPath(s.Dir, f.Name)
		if err != nil {
			return err
		}
		if _, err := os.Lstat(path); err == nil { // this disk takes two names for the same
			return plan.ErrTwice(f.Name)
		}
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), os.Rename(s.waiting(results[f.result].Stage, results[f.result].Task, f.ordinal), path)); err != nil {
			return err
		}
	}
	return cmp.Or(os.RemoveAll(s.unnamed()), os.WriteFile(s.unnamed(), nil, 0o666))
}

type localOutput struct {
	site        localSite
	stage, task int
	file        *os.File
	files       []lineage.Named
}

func (o *localOutput) Create(name string) error {
	if _, err := o.Wait(); err != nil {
		return err
	}
	f, err := os.Create(o.site.waiting(o.stage, o.task, len(o.files)))
	o.file, o.files = f, append(o.files, lineage.Named{Name: name})
	return err
}

func (o *localOutput) Write(p []byte) (int, error) { return o.file.Write(p) }

func (*localOutput) Close() error { return nil }

func (o *localOutput) Wait() (_ []lineage.Named, err error) {
	if o.file == nil {
		return o.files, nil
	}
	if o.site.Sync {
		err = o.file.Sync()
	}
	if o.site.Sync && o.site.job.program.Plan.Shape.Total().Bytes > largeJob {
		disk.Uncache(o.file)
	}
	err, o.file = errors.Join(err, o.file.Close()), nil
	return o.files, err
}
