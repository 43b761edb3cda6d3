package main

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/jobs/plan"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

// sideFile is a file that a job's tasks are given. Commands can also be given a folder.
type sideFile struct {
	path    string
	name    string       // if it is not the path's last
	archive plan.Archive // if it is to be unpacked
}

// findSideFiles may make a folder, which close removes.
func (r *jobRequest) findSideFiles(ctx context.Context) error {
	r.spec.Files, r.spec.Archives = map[string]plan.Hash{}, map[string]plan.Archive{}
	for _, f := range r.sideFiles {
		r.ownFiles = append(r.ownFiles, f.path)
		absolute, _ := filepath.Abs(f.path) // so that . has a name
		name := cmp.Or(f.name, filepath.Base(cmp.Or(absolute, f.path)))
		if err := r.makePlain(ctx, &f); err != nil {
			return err
		}
		hash, err := r.code.Add(f.path)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		} else if other, twice := r.spec.Files[name]; twice && other != hash {
			return usagef("two side files are called %s; a job tells them apart by their last names", name)
		}
		if r.spec.Files[name] = hash; f.archive != "" {
			r.spec.Archives[name] = f.archive
		}
	}
	return nil
}

// makePlain leaves f with the path of a plain file on this machine.
func (r *jobRequest) makePlain(ctx context.Context, f *sideFile) (err error) {
	if inCluster(f.path) {
		if f.path, err = r.fetchSideFile(ctx, f.path); err != nil {
			return err
		}
	}
	switch info, err := os.Stat(f.path); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the side file %s does not exist; check the name, and write shoal:/path for a file in the cluster", f.path)
	case err != nil:
		return disk.Unreadable(f.path, err)
	case info.IsDir() && r.spec.RunsCommands():
		f.archive = plan.Tar
		f.path, err = r.pack(f.path)
		return err
	case !info.Mode().IsRegular():
		return errNotPlain(f.path)
	}
	return nil
}

func errNotPlain(path string) error {
	return fmt.Errorf("%s is not a plain file; give --file once for each side file", path)
}

func errTooLarge(path string) error {
	return fmt.Errorf("%s is over the %d MiB that a side file may have; give it as an input", path, plan.MaxRecord>>20)
}

// scratch returns a new name in the request's folder.
func (r *jobRequest) scratch() (_ string, err error) {
	if r.download == "" {
		r.download, err = tempFolder()
	}
	r.scratched++
	return filepath.Join(r.download, fmt.Sprint(r.scratched)), err
}

func (r *jobRequest) fetchSideFile(ctx context.Context, path string) (string, error) {
	c, err := r.client()
	if err != nil {
		return "", err
	}
	var size int64
	if err := c.Each(ctx, client.Path(path), api.Whole, func(entry api.Entry) error {
		switch size += entry.Size; {
		case entry.Dir && !r.spec.RunsCommands():
			return errNotPlain(path)
		case entry.Zone != "" && slices.ContainsFunc(r.spec.Inputs, inCluster):
			return fmt.Errorf("%s is pinned to the zone %q, and a side file goes to every peer; give it as an input, or give an unpinned copy", path, entry.Zone)
		case size > plan.MaxRecord:
			return errTooLarge(path)
		}
		return nil
	}); err != nil {
		return "", errors.New(err.Error()) // it is not the input that is missing
	}
	local, err := r.scratch()
	if err == nil {
		err = get(ctx, c, []string{path}, local)
	}
	return local, err
}

func (r *jobRequest) pack(folder string) (string, error) {
	items, err := appendItems(nil, folder, "/", nil)
	if err != nil {
		return "", err
	} else if totalSize(items) > plan.MaxRecord {
		return "", errTooLarge(folder)
	}
	path, err := r.scratch()
	if err != nil {
		return "", err
	}
	f, err := os.Create(path)
	if err != nil {
		return "", err
	}
	archive := tar.NewWriter(f)
	return path, cmp.Or(newSender(counter{}).sendAll(archive, items), archive.Close(), f.Close())
}

func (r *jobRequest) close() {
	if r.download != "" {
		_ = os.RemoveAll(r.download) // it is temporary
	}
}
