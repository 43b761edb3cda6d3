package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

func (a *app) getCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "get PATH... LOCAL",
		Short: "Copy files and folders out of the cluster, as cp -r would",
		Long: `Copy files and folders out of the cluster, as cp -r would. Nothing shows under its
name until all has arrived. A LOCAL of - is stdout.`,
		Example: "  shoal get /counts counts\n  shoal get '/logs/*.csv' .",
		Args: cobra.MatchAll(arguments(2, unlimited), func(_ *cobra.Command, args []string) error {
			if target := args[len(args)-1]; target == "" || strings.HasPrefix(target, names.Scheme) {
				return usagef("%q is not a place on this machine; name one, or copy within the cluster with 'shoal cp'", target)
			}
			return nil
		}),
		RunE: a.withClient(func(command *cobra.Command, c *client.Client, args []string) error {
			return get(command.Context(), c, args[:len(args)-1], args[len(args)-1])
		}),
	}
}

// download builds files and folders in a hidden folder, within the one that they are for.
type download struct {
	folder, hidden string
	rename         string // the name for the one source, if it does not keep its own
	top, topName   string // the source that is arriving
	folders        map[string]bool
	progress       io.Writer
	buffer         []byte
}

func get(ctx context.Context, c *client.Client, sources []string, target string) error {
	if isStdout(target) {
		return c.Cat(ctx, os.Stdout, client.Glob(sources...))
	}
	target = disk.Physical(target)
	bars := newProgress()
	defer bars.finish()
	var total int64
	if bars != nil { // reading says what is wrong, if anything is
		_ = c.Use(ctx, client.Glob(sources...), true, func(use api.Use) error { total += use.Size; return nil })
	}
	d := download{folders: map[string]bool{".": true}, progress: bars.counter("get", total), buffer: make([]byte, copyBytes)}
	switch info, err := os.Stat(target); {
	case err == nil && info.IsDir() || strings.HasSuffix(filepath.ToSlash(target), "/"):
		d.folder = filepath.Clean(target)
	case err == nil && !info.Mode().IsRegular(): // such as /dev/null
		return catTo(ctx, c, sources, target)
	default:
		if resolved, err := filepath.EvalSymlinks(target); err == nil { // a link that the user named is followed
			target = resolved
		}
		d.folder, d.rename = filepath.Dir(target), filepath.Base(target)
	}
	defer func() { _ = os.RemoveAll(d.hidden) }()
	if err := c.Read(ctx, client.Glob(sources...), api.Whole, d.receive); err != nil {
		return err
	}
	return disk.Merge(d.hidden, d.folder)
}

// isStdout also knows /dev/stdout when that leads to a file, which must not be replaced.
func isStdout(name string) bool {
	named, _ := os.Stat(name) // what is missing is not the same as anything
	stdout, _ := os.Stdout.Stat()
	return name == streamName || os.SameFile(named, stdout)
}

func catTo(ctx context.Context, c *client.Client, sources []string, device string) error {
	f, err := os.OpenFile(device, os.O_WRONLY, 0)
	if err != nil {
		return disk.Unwritable(device, err)
	}
	return errors.Join(c.Cat(ctx, f, client.Glob(sources...)), f.Close())
}

func (d *download) receive(it client.Item) error {
	if it.Top {
		if err := d.begin(it.Path); err != nil {
			return err
		}
	}
	below, err := filepath.Localize(path.Join(".", strings.TrimPrefix(it.Path, d.top)))
	if err != nil || !names.Within(it.Path, d.top) {
		return errCannotHold(it.Path)
	}
	name := filepath.Join(d.topName, below)
	if !it.Dir {
		err = d.write(name, it)
	} else if !d.folders[name] {
		d.folders[name], err = true, os.Mkdir(filepath.Join(d.hidden, name), 0o777)
	}
	switch _, local := errors.AsType[*fs.PathError](err); {
	case !local:
		return err
	case errors.Is(err, fs.ErrExist):
		return fmt.Errorf("two of the files would both be %s on this system; get them separately", filepath.Join(d.folder, name))
	case errors.Is(err, syscall.ENAMETOOLONG) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EILSEQ):
		return errCannotHold(it.Path)
	default:
		return disk.Unwritable(filepath.Join(d.folder, name), err)
	}
}

func errCannotHold(stored string) error {
	return fmt.Errorf("this system cannot hold the name of %s%s; get that one under another name, or rename it with 'shoal mv'", names.Scheme, stored)
}

func (d *download) begin(source string) (err error) {
	if d.top != "" && d.rename != "" {
		return fmt.Errorf("%s is not a folder; make it first, or end it with a slash", filepath.Join(d.folder, d.rename))
	}
	if d.top, d.topName = source, d.rename; d.rename == "" && source != names.Root {
		if d.topName, err = filepath.Localize(path.Base(source)); err != nil {
			return errCannotHold(source)
		}
	}
	if d.hidden == "" {
		if err = os.MkdirAll(d.folder, 0o777); err == nil {
			d.hidden, err = os.MkdirTemp(d.folder, ".shoal-")
		}
	}
	return disk.Unwritable(d.folder, err)
}

func (d *download) write(name string, content client.Item) error {
	f, err := os.OpenFile(filepath.Join(d.hidden, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	disk.Expect(f, content.Size)
	_, err = io.CopyBuffer(io.MultiWriter(f, d.progress), content, d.buffer)
	return cmp.Or(err, f.Close())
}
