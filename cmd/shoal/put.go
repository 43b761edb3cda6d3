package main

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

const stdinName = "-"

func (a *app) putCommand() *cobra.Command {
	var (
		options   client.PutOptions
		blockSize int64
	)
	command := a.reports(&cobra.Command{
		Use:   "put LOCAL... PATH",
		Short: "Store files, folders or stdin (-) in the cluster",
		Long: `Store files and folders in the cluster, as cp -r would, making PATH's parents.
All of them appear at once, or none does.`,
		Example: "  shoal put books /books\n  dmesg | shoal put - /logs/boot",
		Args:    arguments(2, unlimited),
	})
	command.Flags().BoolVarP(&options.Force, "force", "f", false, "replace files that exist")
	command.Flags().Var(sizeFlag{&blockSize, 1, split.DefaultBlockSize}, "block-size", "usual size of a block (default 8MiB)")
	copiesFlag(command, &options.Copies)
	command.RunE = a.withClient(func(_ *cobra.Command, c *client.Client, args []string) error {
		options.BlockSize = int(blockSize)
		written, err := put(command.Context(), c, args[:len(args)-1], args[len(args)-1], options)
		if err != nil {
			return err
		}
		return a.reportWritten(written)
	})
	return command
}

func (a *app) reportWritten(written blocks.Written) error {
	if isTerminal(os.Stderr) {
		notef("stored %s, %s", counted(written.Files, "file", "files"), sizeText(written.Bytes))
	}
	noteCopies(written.Copies, written.Wanted)
	if a.json {
		return printJSON(written)
	}
	return nil
}

func noteCopies(made, wanted int) {
	if made < wanted {
		notef("made %s instead of %d, as no more peers could take one", counted(made, "copy", "copies"), wanted)
	}
}

func put(ctx context.Context, c *client.Client, sources []string, target string, options client.PutOptions) (blocks.Written, error) {
	into := strings.HasSuffix(target, "/") || len(sources) > 1
	target, err := names.Clean(target)
	if err != nil {
		return blocks.Written{}, err
	}
	if len(sources) == 1 && isStream(sources[0]) {
		if into && sources[0] == stdinName {
			return blocks.Written{}, usagef("stdin has no name, so give the whole path of the new file")
		} else if into {
			target = path.Join(target, filepath.Base(sources[0]))
		}
		return putStream(ctx, c, sources[0], target, options)
	}
	if existing, found, err := lookUp(ctx, c, target); err != nil {
		return blocks.Written{}, err
	} else if found && existing.Dir {
		into = true
	}
	var items []item
	for _, source := range sources {
		destination := target
		if base := filepath.Base(source); into && base != ".." {
			destination = path.Join(target, filepath.ToSlash(base))
		}
		if items, err = appendItems(items, source, destination); err != nil {
			return blocks.Written{}, err
		}
	}
	return putItems(ctx, c, items, options)
}

// lookUp returns what is at a cluster path, if anything is.
func lookUp(ctx context.Context, c *client.Client, path string) (entry api.Entry, found bool, err error) {
	entries, err := c.List(ctx, path, api.Self)
	if fault.Is(err, fault.NotFound) {
		return entry, false, nil
	} else if err != nil {
		return entry, false, err
	}
	return entries[0], true, nil
}

// isStream reports whether a name is of something that can be read only once.
func isStream(name string) bool {
	info, err := os.Stat(name)
	return name == stdinName || err == nil && !info.IsDir() && !info.Mode().IsRegular()
}

func openStream(name string) (*os.File, error) {
	if name == stdinName {
		return os.Stdin, nil
	}
	return os.Open(name)
}

func putStream(ctx context.Context, c *client.Client, source, target string, options client.PutOptions) (blocks.Written, error) {
	stream, err := openStream(source)
	if err != nil {
		return blocks.Written{}, err
	}
	bars := newProgress()
	defer bars.finish()
	return c.Put(ctx, target, io.TeeReader(interruptible(ctx, stream), bars.counter("put", 0)), options)
}

// item is a local file or folder, and its path in the cluster.
type item struct {
	local, path string
	info        fs.FileInfo
}

func appendItems(items []item, source, destination string) ([]item, error) {
	if _, err := os.Stat(source); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist on this machine; check the name", source)
	}
	err := disk.Walk(source, nil, func(local, relative string, info fs.FileInfo) error {
		clean, err := names.Clean(path.Join(destination, relative))
		items = append(items, item{local, clean, info})
		return err
	})
	return items, err
}

func putItems(ctx context.Context, c *client.Client, items []item, options client.PutOptions) (blocks.Written, error) {
	var total int64
	for _, it := range items {
		if !it.info.IsDir() {
			total += it.info.Size()
		}
	}
	bars := newProgress()
	defer bars.finish()
	sent, buffer := bars.counter("put", total), make([]byte, 512<<10)
	return c.PutTree(ctx, options, func(archive *tar.Writer) error {
		for _, it := range items {
			if err := it.writeTo(archive, sent, buffer); err != nil {
				return err
			}
		}
		return nil
	})
}

// writeTo takes a growing file at the size that it has when opened.
func (it item) writeTo(archive *tar.Writer, sent io.Writer, buffer []byte) error {
	header := tar.Header{Typeflag: tar.TypeDir, Name: "." + it.path}
	if it.info.IsDir() {
		return archive.WriteHeader(&header)
	}
	f, err := os.Open(it.local)
	if err != nil {
		return err
	}
	defer closeInput(f)
	info, err := f.Stat()
	if err != nil {
		return err
	}
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err := archive.WriteHeader(&header); err != nil {
		return err
	}
	n, err := io.CopyBuffer(io.MultiWriter(archive, sent), io.LimitReader(f, header.Size), buffer)
	if err == nil && n < header.Size {
		err = fmt.Errorf("%s shrank while it was being read; try again", it.local)
	}
	return err
}

func closeInput(f io.Closer) { _ = f.Close() } // it was only read
