package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

// parallelGets hides the round trips of small files.
const parallelGets = 4

func (a *app) getCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "get PATH... LOCAL",
		Short:   "Copy files and folders out of the cluster, as cp -r would",
		Example: "  shoal get /counts counts",
		Args:    arguments(2, unlimited),
		RunE: a.withClient(func(command *cobra.Command, c *client.Client, args []string) error {
			return get(command.Context(), c, args[:len(args)-1], args[len(args)-1])
		}),
	}
}

// download is a file or a folder with all that is in it.
type download struct {
	root   api.Entry
	below  []api.Entry
	target string
}

func get(ctx context.Context, c *client.Client, sources []string, target string) error {
	info, err := os.Stat(target)
	into := err == nil && info.IsDir() || strings.HasSuffix(filepath.ToSlash(target), "/")
	if len(sources) > 1 && !into {
		return fmt.Errorf("%s is not a folder; make it first, or end it with a slash", target)
	}
	var downloads []download
	var total int64
	for _, source := range sources {
		d, err := listDownload(ctx, c, source)
		if err != nil {
			return err
		}
		if d.target = target; into && d.root.Path != names.Root {
			if d.target, err = localPath(target, path.Base(d.root.Path)); err != nil {
				return err
			}
		}
		if slices.ContainsFunc(downloads, func(other download) bool { return other.target == d.target && !d.root.Dir }) {
			return fmt.Errorf("two of the files would both be %s; get them separately", d.target)
		}
		total += d.root.Size
		for _, entry := range d.below {
			total += entry.Size
		}
		downloads = append(downloads, d)
	}
	bars := newProgress()
	defer bars.finish()
	received := bars.counter("get", total)
	for _, d := range downloads {
		if err := d.run(ctx, c, received); err != nil {
			return err
		}
	}
	return nil
}

func listDownload(ctx context.Context, c *client.Client, source string) (d download, err error) {
	roots, err := c.List(ctx, source, api.Self)
	if err != nil {
		return d, err
	}
	if d.root = roots[0]; d.root.Dir {
		d.below, err = c.List(ctx, source, api.Recursive)
	}
	return d, err
}

// localPath puts a stored name under a folder, and never outside it.
func localPath(folder, relative string) (string, error) {
	local, err := filepath.Localize(relative)
	if err != nil {
		return "", fmt.Errorf("this system cannot hold a file called %q; get that file under another name", relative)
	}
	return filepath.Join(folder, local), nil
}

// run builds a new file or folder out of sight. Into a folder that exists, each
// file arrives whole.
func (d download) run(ctx context.Context, c *client.Client, received io.Writer) error {
	info, err := os.Stat(d.target)
	switch exists := err == nil; {
	case exists && info.IsDir() != d.root.Dir:
		return fmt.Errorf("%s exists, and only one of it and %s%s is a folder; choose another name", d.target, names.Scheme, d.root.Path)
	case exists && d.root.Dir:
		return d.fill(ctx, d.target, func(ctx context.Context, file api.Entry, local string) error {
			return download{root: file, target: local}.run(ctx, c, received)
		})
	case exists && !info.Mode().IsRegular(): // such as /dev/null
		return fetchFile(ctx, c, d.root, d.target, 0, received)
	case exists:
		return d.overwrite(ctx, c, info.Mode().Perm(), received)
	}
	staging, err := disk.Stage(d.target)
	if err != nil {
		return err
	}
	defer staging.Discard()
	fetch := func(ctx context.Context, file api.Entry, local string) error {
		return fetchFile(ctx, c, file, local, os.O_CREATE|os.O_EXCL, received)
	}
	if d.root.Dir {
		err = d.fill(ctx, staging.Path, fetch)
	} else {
		err = fetch(ctx, d.root, staging.Path)
	}
	if err != nil {
		return err
	}
	return os.Rename(staging.Path, d.target)
}

// overwrite goes through links and keeps the mode, as cp does, and lets go of
// the old contents only when the new ones are on disk.
func (d download) overwrite(ctx context.Context, c *client.Client, mode os.FileMode, received io.Writer) error {
	target, err := filepath.EvalSymlinks(d.target)
	if err != nil {
		return err
	}
	return disk.ReplaceFile(target, func(f *os.File) error {
		return errors.Join(c.Copy(ctx, io.MultiWriter(f, received), d.root), f.Chmod(mode))
	})
}

func (d download) fill(ctx context.Context, folder string, fetch func(context.Context, api.Entry, string) error) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	files, ctx := errgroup.WithContext(ctx)
	files.SetLimit(parallelGets)
	for _, entry := range d.below {
		local, err := localPath(folder, strings.TrimPrefix(entry.Path[len(d.root.Path):], "/"))
		if err == nil && entry.Dir {
			err = os.MkdirAll(local, 0o777)
		}
		if err != nil || ctx.Err() != nil {
			return cmp.Or(files.Wait(), err, ctx.Err())
		}
		if !entry.Dir {
			files.Go(func() error { return fetch(ctx, entry, local) })
		}
	}
	return files.Wait()
}

func fetchFile(ctx context.Context, c *client.Client, file api.Entry, local string, flags int, received io.Writer) error {
	f, err := os.OpenFile(local, os.O_WRONLY|flags, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(c.Copy(ctx, io.MultiWriter(f, received), file), f.Close())
}
