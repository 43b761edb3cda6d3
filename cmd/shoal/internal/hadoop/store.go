package hadoop

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

// entry is a file or a folder.
type entry struct {
	location
	shown string // in the form in which the user has written it

	dir       bool
	size      int64
	copies    int
	blockSize int
	mode      fs.FileMode
	written   time.Time
}

// store is the cluster or this machine. What does not exist gives fs.ErrNotExist.
type store interface {
	stat(ctx context.Context, path string) (entry, error)
	// list returns a folder's children, in name order.
	list(ctx context.Context, path string) ([]entry, error)
	// walk visits a path and all below it.
	walk(ctx context.Context, path string, visit func(entry)) error
	read(ctx context.Context, to io.Writer, path string, offset int64) error
	write(ctx context.Context, path string, from io.Reader) error
	makeFolders(ctx context.Context, path string) error
	remove(ctx context.Context, path string, skipTrash bool) error
	// copy makes or replaces exactly the target.
	copy(ctx context.Context, from, to string, move bool) error
}

type cluster struct {
	*client.Client
	options client.PutOptions
}

func entryOf(e api.Entry) entry {
	found := entry{location: location{path: e.Path}, dir: e.Dir, size: e.Size, copies: e.Copies, mode: 0o755, written: e.Written}
	if !e.Dir {
		found.mode, found.blockSize = 0o644, cmp.Or(e.BlockSize, split.DefaultBlockSize)
	}
	return found
}

func (c cluster) each(ctx context.Context, path string, depth api.Depth, visit func(entry)) error {
	err := c.Each(ctx, client.Path(path), depth, func(e api.Entry) error {
		visit(entryOf(e))
		return nil
	})
	if fault.Is(err, fault.NotFound) {
		return fs.ErrNotExist
	}
	return err
}

func (c cluster) stat(ctx context.Context, path string) (found entry, _ error) {
	err := c.each(ctx, path, api.Self, func(e entry) { found = e })
	return found, err
}

func (c cluster) list(ctx context.Context, path string) (children []entry, _ error) {
	err := c.each(ctx, path, api.Children, func(e entry) { children = append(children, e) })
	return children, err
}

func (c cluster) walk(ctx context.Context, path string, visit func(entry)) error {
	return c.each(ctx, path, api.Whole, visit)
}

func (c cluster) read(ctx context.Context, to io.Writer, path string, offset int64) error {
	return c.CopyFile(ctx, to, path, offset)
}

func (c cluster) write(ctx context.Context, path string, from io.Reader) error {
	options := c.options
	options.Force = true
	_, err := c.Put(ctx, path, from, options)
	return err
}

func (c cluster) makeFolders(ctx context.Context, path string) error {
	_, err := c.MakeFolders(ctx, blocks.Folders{Paths: []string{path}, Parents: true})
	return err
}

func (c cluster) remove(ctx context.Context, path string, skipTrash bool) error {
	_, err := c.Remove(ctx, blocks.Removal{Selection: client.Path(path), Recursive: true, SkipTrash: skipTrash})
	return err
}

func (c cluster) copy(ctx context.Context, from, to string, move bool) error {
	_, err := c.Copy(ctx, blocks.Copy{Selection: client.Path(from), Target: to, Recursive: true, Move: move})
	return err
}

type machine struct{}

func (machine) stat(_ context.Context, path string) (entry, error) {
	info, err := os.Stat(path)
	if errors.Is(err, syscall.ENOTDIR) {
		err = fs.ErrNotExist
	}
	if err != nil {
		return entry{}, err
	}
	const blockSize = 32 << 20 // as Hadoop has it
	found := entry{location: location{path, true}, dir: info.IsDir(), copies: 1, blockSize: blockSize, mode: info.Mode().Perm(), written: info.ModTime()}
	if !found.dir {
		found.size = info.Size()
	}
	return found, nil
}

func (m machine) list(ctx context.Context, path string) (children []entry, _ error) {
	names, err := os.ReadDir(path)
	for i := 0; err == nil && i < len(names); i++ {
		var child entry
		if child, err = m.stat(ctx, location{path: path}.join(names[i].Name()).path); err == nil {
			children = append(children, child)
		} else if errors.Is(err, fs.ErrNotExist) { // a link to nothing
			err = nil
		}
	}
	return children, err
}

func (m machine) walk(ctx context.Context, path string, visit func(entry)) error {
	return disk.Walk(path, nil, func(local, _ string, _ fs.FileInfo) error {
		found, err := m.stat(ctx, filepath.ToSlash(local))
		if err == nil {
			visit(found)
		}
		return cmp.Or(err, context.Cause(ctx))
	})
}

func (machine) read(_ context.Context, to io.Writer, path string, offset int64) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	if offset > 0 {
		_, err = f.Seek(offset, io.SeekStart)
	}
	if err == nil {
		_, err = io.Copy(to, f)
	}
	return cmp.Or(err, f.Close())
}

func (machine) write(_ context.Context, path string, from io.Reader) error {
	return writeLocal(path, func(to io.Writer) error {
		_, err := io.Copy(to, from)
		return err
	})
}

// writeLocal shows a file only once it is whole. A device is written to as it is.
func writeLocal(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		device, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return cmp.Or(write(device), device.Close())
	}
	staging, err := disk.Stage(path)
	if err != nil {
		return err
	}
	defer staging.Discard()
	f, err := os.Create(staging.Path)
	if err != nil {
		return disk.Unwritable(path, err)
	}
	if err := cmp.Or(write(f), disk.Finish(f)); err != nil {
		return err
	}
	return staging.Publish(true)
}

func (machine) makeFolders(_ context.Context, path string) error { return os.MkdirAll(path, 0o777) }

func (machine) remove(_ context.Context, path string, _ bool) error { return os.RemoveAll(path) }

func (m machine) copy(ctx context.Context, from, to string, move bool) error {
	if move {
		return os.Rename(from, to)
	}
	return disk.Walk(from, nil, func(local, relative string, info fs.FileInfo) error {
		target := filepath.Join(to, relative)
		if err := context.Cause(ctx); err != nil || info.IsDir() {
			return cmp.Or(err, os.Mkdir(target, 0o777))
		}
		return writeLocal(target, func(w io.Writer) error { return m.read(ctx, w, local, 0) })
	})
}
