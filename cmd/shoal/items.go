package main

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

const copyBytes = 512 << 10

// item is a local file or folder, and its path in the cluster.
type item struct {
	local, path string
	info        fs.FileInfo
	unpack      split.Compression
}

// appendItems appends a source and all below it. prepare, if set, may change each.
func appendItems(items []item, source, destination string, prepare func(*item)) ([]item, error) {
	err := disk.Walk(source, nil, func(local, relative string, info fs.FileInfo) error {
		clean, err := names.Clean(path.Join(destination, relative))
		if err != nil {
			return fmt.Errorf("cannot store %q: %w", local, err)
		}
		if items = append(items, item{local: local, path: clean, info: info}); prepare != nil {
			prepare(&items[len(items)-1])
		}
		return nil
	})
	return items, err
}

func totalSize(items []item) (total int64) {
	for _, it := range items {
		if !it.info.IsDir() {
			total += it.info.Size()
		}
	}
	return total
}

func putItems(ctx context.Context, c *client.Client, items []item, options client.PutOptions) (blocks.Written, error) {
	bars := newProgress()
	defer bars.finish()
	sender := newSender(bars.counter("put", totalSize(items)))
	return c.PutTree(ctx, options, func(archive *tar.Writer) error { return sender.sendAll(archive, items) })
}

// sender puts items in archives.
type sender struct {
	progress counter
	buffer   []byte
}

func newSender(progress counter) sender { return sender{progress, make([]byte, copyBytes)} }

func (s sender) sendAll(archive *tar.Writer, items []item) (err error) {
	for i := 0; err == nil && i < len(items); i++ {
		err = s.send(archive, items[i])
	}
	return err
}

func (s sender) send(archive *tar.Writer, it item) error {
	if it.info.IsDir() {
		return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "." + it.path})
	}
	var records map[string]string
	if it.unpack != split.Plain {
		records = map[string]string{api.UnpackRecord: string(it.unpack)}
	}
	return it.read(func(_ *os.File, content *io.SectionReader) error { return s.sendFile(archive, it, content, records) })
}

func (s sender) sendFile(archive *tar.Writer, it item, content *io.SectionReader, records map[string]string) error {
	if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: "." + it.path, Size: content.Size(), PAXRecords: records}); err != nil {
		return err
	}
	n, err := io.CopyBuffer(io.MultiWriter(archive, s.progress), content, s.buffer)
	if err == nil && n < content.Size() {
		err = fmt.Errorf("%s shrank while it was being read; try again", it.local)
	}
	return err
}

// read takes a growing file at the size that it has when opened.
func (it item) read(fn func(*os.File, *io.SectionReader) error) error {
	f, err := os.Open(it.local)
	if err == nil {
		defer closeInput(f)
		var info fs.FileInfo
		if info, err = f.Stat(); err == nil {
			err = cmp.Or(checkEmpty(f, info), fn(f, io.NewSectionReader(f, 0, info.Size())))
		}
	}
	return disk.Unreadable(it.local, err)
}

// checkEmpty refuses a file that has bytes but no size, as those in /proc do.
func checkEmpty(f *os.File, info fs.FileInfo) error {
	if info.Size() > 0 {
		return nil
	}
	if n, _ := f.ReadAt(make([]byte, 1), 0); n > 0 { // a failure is for the real read to report
		if now, err := f.Stat(); err == nil && now.Size() == 0 {
			return fmt.Errorf("%s has no size until it is read; store it alone, with its own 'shoal put'", f.Name())
		}
	}
	return nil
}

func closeInput(f io.Closer) { _ = f.Close() } // it was only read
