package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"
)

// processHeadroom is for the buffers and heaps of whatever is timed.
const processHeadroom = 512 << 20

// timeFairly gives Shoal and its floors the same start: a synced disk, inputs in
// the page cache, and just-freed memory for all that the step may write.
//
// A virtual machine's host takes idle memory back, and lending it again can cost
// more than the step itself. Deleting a side's last output would free too little
// for the first run, and at different moments for the two sides. So each step
// follows the same act: a file of holes is read, which fills the page cache
// without touching the disk, and is deleted.
func (s *series) timeFairly(ctx context.Context, inputs []string, writes int64, step func() error) (time.Duration, error) {
	if err := settle(ctx, inputs...); err != nil {
		return 0, err
	}
	holes := filepath.Join(s.work, "holes")
	err := errors.Join(os.WriteFile(holes, nil, 0o600), os.Truncate(holes, writes+processHeadroom), settle(ctx, holes), os.Remove(holes))
	if err != nil {
		return 0, err
	}
	began := time.Now()
	err = step()
	return time.Since(began), err
}
