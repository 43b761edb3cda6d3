package format

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/rows"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/plan"
)

// LocalFiles lists the data files at and below a local path, or that it matches as a pattern.
func LocalFiles(path string) (files []File, _ error) {
	matches := disk.Glob(path)
	if len(matches) == 0 {
		return nil, fault.Errorf(fault.NotFound, "the input %s does not exist; check the name, and write shoal:/path for a file in the cluster", path)
	}
	for _, match := range matches {
		if match != path && names.Hidden(filepath.Base(match)) {
			continue
		}
		if err := disk.Walk(match, names.Hidden, func(local, relative string, info fs.FileInfo) error {
			if relative == "." {
				relative = filepath.Base(local)
			}
			if !info.IsDir() {
				files = append(files, File{Path: local, NameAt: len(local) - len(relative), Size: info.Size()})
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// cutLocal cuts a file into extents of about the given size. Only CSV has to be read for that.
func (d *Divider) cutLocal(whole Extent, format plan.Format) (extents []Extent, err error) {
	size := d.LocalSize
	if whole.Whole = true; whole.Size <= size || format.Kind == plan.File || split.CompressionOf(whole.File) != split.Plain {
		return []Extent{whole}, nil
	}
	if format.Kind == plan.Fixed {
		size = max(size/int64(format.Size), 1) * int64(format.Size)
	} else if head, err := d.head(whole, format); err != nil || split.IsUTF16(head) {
		return []Extent{whole}, err
	} else if format.Kind == plan.CSV {
		return d.cutRows(whole, head, format)
	}
	for offset := int64(0); offset < whole.Size; offset += size {
		e := whole
		e.Offset, e.Size, e.Whole, e.Rough = offset, min(size, whole.Size-offset), false, format.Kind != plan.Fixed
		extents = append(extents, e)
	}
	return extents, nil
}

// cutRows finds where rows end, which only the quotes before can tell.
func (d *Divider) cutRows(whole Extent, head []byte, format plan.Format) (extents []Extent, err error) {
	layout, err := sniff(head, format)
	if err != nil {
		return []Extent{whole}, nil // its task will say so
	}
	f, err := os.Open(cmp.Or(whole.Saved, whole.File))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	e, first := whole, dataStart(head, layout)
	e.Whole, e.Layout = false, layout
	ends, window := rows.Scanner{Delimiter: layout.Delimiter}, make([]byte, 0, readBytes)
	for at := first; at+int64(len(window)) < whole.Size && len(window) <= plan.MaxRecord; {
		step := int(min(d.LocalSize, readBytes, whole.Size-at-int64(len(window))))
		window = slices.Grow(window, step)[:len(window)+step]
		if _, err := f.ReadAt(window[len(window)-step:], at+int64(len(window)-step)); err != nil {
			return nil, fmt.Errorf("read %s: %w", whole.File, err)
		}
		end := ends.Last(window)
		ends.Drop(end)
		if at, window = at+int64(end), window[:copy(window, window[end:])]; end > 0 && at-e.Offset >= d.LocalSize && at < whole.Size {
			e.Size = at - e.Offset
			extents, e.Offset = append(extents, e), at
		}
	}
	e.Size = whole.Size - e.Offset
	return append(extents, e), nil
}

// LocalFile is an open extent.
type LocalFile struct {
	io.Reader
	io.Closer
	start int64
}

// Start returns where in the file the extent really starts.
func (f LocalFile) Start() int64 { return f.start }

// Remote is false.
func (LocalFile) Remote() bool { return false }

// OpenLocal opens the records that start within an extent of a local file.
func OpenLocal(e Extent) (LocalFile, error) {
	f, err := os.Open(cmp.Or(e.Saved, e.File))
	if err != nil || e.Whole {
		return LocalFile{f, f, 0}, err
	}
	from, to := e.Offset, e.Offset+e.Size
	if end := to; e.Rough {
		if from, err = lineStart(f, e.Offset, end); err == nil && from < end {
			to, err = lineStart(f, end, end+plan.MaxRecord+2)
		} else {
			to = from
		}
	}
	if err != nil {
		return LocalFile{}, errors.Join(err, f.Close())
	}
	return LocalFile{io.NewSectionReader(f, from, to-from), f, from}, nil
}

// lineStart returns the first offset from at on where a line starts or the file
// ends, giving up at limit.
func lineStart(f io.ReaderAt, at, limit int64) (int64, error) {
	if at == 0 {
		return 0, nil
	}
	window := make([]byte, 4<<10)
	// Windows overlap by a byte, since a CR is judged by what follows it.
	for at--; at < limit; at += int64(len(window) - 1) {
		n, err := f.ReadAt(window, at)
		if end := rows.FirstLineEnd(window[:n]); end > 0 {
			return at + int64(end), nil
		}
		if errors.Is(err, io.EOF) {
			return at + int64(n), nil
		} else if err != nil {
			return 0, err
		}
	}
	return limit, nil
}
