package store

import (
	"errors"
	"syscall"

	"github.com/shoalmr/shoal/dht/fault"
)

const (
	// Without a limit, a tenth of the disk stays free, or mostLeftFree if that is less.
	mostLeftFree = 10e9
	// leastLeftFree is for the index, whatever the limit.
	leastLeftFree = 64 << 20
)

var errFull = fault.Errorf(fault.Full, "it has no room for more blocks")

// Usage is the room that blocks take, and that is left for more.
type Usage struct {
	Used, Free int64
	Over       int64 // by how much Used passes the limit
}

// Tight reports whether room is about to be needed.
func (u Usage) Tight() bool { return u.Free < u.Used/8 }

// Usage returns the store's usage now.
func (s *Store) Usage() Usage {
	u := Usage{Used: s.used.Load()}
	disk, _ := s.config.FS.GetDiskUsage(s.config.Dir) // a disk that does not answer has no room
	if limit := s.config.Limit; limit == nil {
		u.Free = int64(disk.AvailBytes) - max(min(int64(disk.TotalBytes/10), mostLeftFree), leastLeftFree)
	} else {
		u.Free, u.Over = min(*limit-u.Used, int64(disk.AvailBytes)-leastLeftFree), max(u.Used-*limit, 0)
	}
	u.Free = max(u.Free, 0)
	return u
}

// explain gives a full disk its code.
func explain(err error) error {
	if errors.Is(err, syscall.ENOSPC) {
		return errFull
	}
	return err
}
