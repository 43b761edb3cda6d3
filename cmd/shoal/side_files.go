package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/jobs/plan"
	"github.com/shoalmr/shoal/node/client"
)

// findSideFiles may make a folder, which close removes.
func (r *jobRequest) findSideFiles(ctx context.Context) (err error) {
	r.spec.Files = map[string]plan.Hash{}
	for _, path := range r.sideFiles {
		name := filepath.Base(path)
		if _, twice := r.spec.Files[name]; twice {
			return usagef("two side files are called %s; a job tells them apart by their last names", name)
		}
		if inCluster(path) {
			if path, err = r.fetchSideFile(ctx, path); err != nil {
				return err
			}
		}
		if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the side file %s does not exist; check the name, and write shoal:/path for a file in the cluster", path)
		} else if err != nil {
			return disk.Unreadable(path, err)
		} else if !info.Mode().IsRegular() {
			return errNotPlain(path)
		}
		if r.spec.Files[name], err = r.code.Add(path); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func errNotPlain(path string) error {
	return fmt.Errorf("%s is not a plain file; give --file once for each side file", path)
}

func (r *jobRequest) fetchSideFile(ctx context.Context, path string) (string, error) {
	c, err := r.client()
	if err != nil {
		return "", err
	}
	switch stat, err := c.Stat(ctx, path); {
	case err != nil:
		return "", err
	case stat.Dir:
		return "", errNotPlain(path)
	case stat.Zone != "" && slices.ContainsFunc(r.spec.Inputs, inCluster):
		return "", fmt.Errorf("%s is pinned to the zone %q, and a side file goes to every peer; give it as an input, or give an unpinned copy", path, stat.Zone)
	case stat.Size > plan.MaxRecord:
		return "", fmt.Errorf("%s is over the %d MiB that a side file may have; give it as an input", path, plan.MaxRecord>>20)
	}
	if r.download == "" {
		if r.download, err = tempFolder(); err != nil {
			return "", err
		}
	}
	f, err := os.Create(filepath.Join(r.download, filepath.Base(path)))
	if err != nil {
		return "", err
	}
	return f.Name(), errors.Join(c.Cat(ctx, f, client.Path(path)), f.Close())
}

func (r *jobRequest) close() {
	if r.download != "" {
		_ = os.RemoveAll(r.download) // it is temporary
	}
}
