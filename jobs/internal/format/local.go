package format

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

// openCost is what opening a file is reckoned to cost, in bytes read.
const openCost = 8 << 10

// LocalSplits divides local files and folders into splits of about the given
// size, packing small files together. The cuts are by size alone; OpenLocal
// moves them to the ends of lines.
func LocalSplits(paths []string, size int64) ([]Split, error) {
	p := packer{size: size}
	for _, path := range paths {
		matches := disk.Glob(path)
		if len(matches) == 0 {
			return nil, fmt.Errorf("the input %s does not exist; check the name, and write shoal:/path for a file in the cluster", path)
		}
		for _, match := range matches {
			if match != path && names.Hidden(filepath.Base(match)) {
				continue
			}
			if err := disk.Walk(match, names.Hidden, p.add); err != nil {
				return nil, err
			}
		}
	}
	return p.splits, nil
}

type packer struct {
	size   int64
	splits []Split
	room   int64 // left in the last split
}

func (p *packer) add(path, _ string, info fs.FileInfo) error {
	if info.IsDir() {
		return nil
	}
	var head []byte
	size := info.Size()
	if size > p.size {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		head, err = io.ReadAll(io.LimitReader(f, split.HeadSize))
		if err = errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	if size <= p.size || split.RuleFor(path, head) != split.Lines {
		p.pack(Extent{File: path, Size: size, Whole: true})
		return nil
	}
	for offset := int64(0); offset < size; offset += p.size {
		p.pack(Extent{File: path, Offset: offset, Size: min(p.size, size-offset)})
	}
	return nil
}

func (p *packer) pack(e Extent) {
	cost := Split{e}.PlainSize() + openCost
	if cost > p.room {
		p.splits, p.room = append(p.splits, nil), p.size
	}
	last := len(p.splits) - 1
	p.splits[last], p.room = append(p.splits[last], e), p.room-cost
}

// OpenLocal opens the lines that start within an extent of a local file.
func OpenLocal(e Extent) (io.ReadCloser, error) {
	f, err := os.Open(e.File)
	if err != nil || e.Whole {
		return f, err
	}
	end := e.Offset + e.Size
	from, err := lineStart(f, e.Offset, end)
	to := from
	if err == nil && from < end {
		to, err = lineStart(f, end, end+kernel.MaxRecord+2)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(f, from, to-from), f}, nil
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
		if end := split.FirstLineEnd(window[:n]); end > 0 {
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
