package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/plan"
	"github.com/shoalmr/shoal/node/client"
)

// localFolder is where a job's parts are gathered on this machine.
type localFolder struct {
	disk.Staging
	replace bool
}

// stageFolder makes a hidden folder that can be published as output or, if
// there is none, a temporary one.
func stageFolder(output string, replace bool) (f localFolder, err error) {
	if f.replace = replace; output == "" {
		f.Path, err = tempFolder()
	} else if f.Staging, err = disk.Stage(output); err == nil {
		err = os.Mkdir(f.Path, 0o777)
	}
	if err != nil {
		return f, fmt.Errorf("cannot make a folder for the output: %w", err)
	}
	return f, nil
}

// tempFolder avoids Linux's /tmp where it can, as that is often in memory.
func tempFolder() (string, error) {
	if runtime.GOOS == "linux" && os.Getenv("TMPDIR") == "" {
		if dir, err := os.MkdirTemp("/var/tmp", "shoal-"); err == nil {
			return dir, nil
		}
	}
	return os.MkdirTemp("", "shoal-")
}

// create makes a file of the output, whose name another peer has given.
func (f localFolder) create(name string) (*os.File, error) {
	path, err := plan.LocalPath(f.Path, name)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o777)
	}
	if err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

func (f localFolder) publish() error {
	if err := filepath.WalkDir(f.Path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = disk.SyncDir(path)
		}
		return err
	}); err != nil {
		return err
	}
	return f.Publish(f.replace)
}

func (r *runRequest) runLocally(ctx context.Context) error {
	var c *client.Client
	if r.spec.Output != "" {
		var err error
		if c, err = r.client(); err != nil {
			return err
		}
		if existing, found, err := lookUp(ctx, c, r.spec.Output); err != nil {
			return err
		} else if found && !r.spec.Force {
			return errExists(names.Scheme + existing.Path)
		}
	}
	if err := r.buildHere(ctx); err != nil {
		return err
	}
	spec, machine := r.spec, r.machine()
	if slices.ContainsFunc(spec.Inputs, isStream) {
		spool, err := stageFolder("", false)
		if err != nil {
			return err
		}
		defer spool.Discard()
		if machine.Saved, err = spoolStreams(ctx, spec.Inputs, spool.Path); err != nil {
			return err
		}
	}
	job, err := machine.Plan(ctx, spec, split.DefaultBlockSize)
	if err != nil {
		return err
	}
	defer job.Close()
	if r.local != "" {
		if err := checkLocalOutput(r.local, spec.Force, job.Files()); err != nil {
			return err
		}
	}
	folder, err := stageFolder(r.local, spec.Force)
	if err != nil {
		return err
	}
	defer folder.Discard()

	bars, draw := jobProgress(r.watch)
	limitMemory(machine.Memory)
	status, output := job.Run(ctx, jobs.LocalOptions{Dir: folder.Path, Sync: r.local != "", Progress: draw})
	bars.finish()
	status.Inputs, status.Output = r.spec.Inputs, cmp.Or(r.local, spec.Output)
	switch {
	case status.State != jobs.Done:
	case r.local != "":
		err = folder.publish()
	case c != nil:
		status.Copies, err = r.putOutput(ctx, c, folder.Path)
	case !r.json:
		err = printParts(output, func(w io.Writer, part int) error {
			return cmp.Or(ctx.Err(), copyFile(w, filepath.Join(folder.Path, output.Names[part])))
		})
	}
	if err != nil {
		return err
	}
	return r.reportEnd(status)
}

// spoolStreams saves stdin and pipes to files, since a job may read its input twice.
func spoolStreams(ctx context.Context, inputs []string, dir string) (map[string]string, error) {
	saved := map[string]string{}
	for i, input := range inputs {
		if !isStream(input) || saved[input] != "" {
			continue
		}
		stream, err := openStream(input)
		if err != nil {
			return nil, err
		}
		saved[input] = filepath.Join(dir, fmt.Sprint("stream", i, split.CompressionOf(input)))
		f, err := os.Create(saved[input])
		if err != nil {
			return nil, err
		}
		_, err = io.Copy(f, interruptible(ctx, stream))
		if err = errors.Join(err, f.Close()); err != nil {
			return nil, err
		}
	}
	return saved, nil
}

func (r *runRequest) putOutput(ctx context.Context, c *client.Client, folder string) (copies int, err error) {
	items, err := appendItems(nil, folder, "/", nil)
	if err != nil {
		return 0, err
	}
	written, err := putItems(ctx, c, items[1:], client.PutOptions{Options: blocks.Options{Copies: r.spec.Copies, Force: r.spec.Force}, Output: r.spec.Output})
	return written.Made, err
}

func copyFile(w io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer closeInput(f)
	_, err = io.Copy(w, f)
	return err
}
