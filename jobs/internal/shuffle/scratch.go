// Package shuffle holds map output, in memory while there is room and then on
// disk, and moves it to the workers that reduce it.
package shuffle

import (
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

// A job fails before it has filled a disk, as the peer could not go on then. It leaves
// a share of it free, up to a limit, and looks again after each checkEvery bytes.
const (
	freeShare, mostLeftFree = 100, 512 << 20
	checkEvery              = 8 << 20
)

// scratchFile is a temporary file that is gone once closed.
type scratchFile struct {
	*os.File
	dir      string
	unlinked bool
	written  atomic.Int64
}

// NewScratchFile creates a temporary file in dir. Where the system allows, it
// has no name, so that not even a crash leaves it behind.
func NewScratchFile(dir string) (kernel.Spill, error) {
	f, err := os.CreateTemp(dir, ".shoal-scratch-")
	if err != nil {
		return nil, err
	}
	return &scratchFile{File: f, dir: dir, unlinked: os.Remove(f.Name()) == nil}, nil
}

func (f *scratchFile) WriteAt(p []byte, offset int64) (int, error) {
	if total := f.written.Add(int64(len(p))); total/checkEvery != (total-int64(len(p)))/checkEvery {
		if disk, err := vfs.Default.GetDiskUsage(f.dir); err == nil && disk.AvailBytes < min(disk.TotalBytes/freeShare, mostLeftFree)+uint64(len(p)) {
			f.written.Add(-int64(len(p))) // so that the next write looks too
			return 0, &fs.PathError{Op: "write", Path: f.dir, Err: syscall.ENOSPC}
		}
	}
	return f.File.WriteAt(p, offset)
}

func (f *scratchFile) Close() error {
	if err := f.File.Close(); err != nil || f.unlinked {
		return err
	}
	return os.Remove(f.Name())
}
