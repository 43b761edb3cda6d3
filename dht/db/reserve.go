package db

import (
	"cmp"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoalmr/shoal/dht/fault"
)

const defaultReserve = 8 << 20

// reserve is a file that is given up when the disk fills, so that the removals
// that would free room can still be recorded.
type reserve struct {
	Config
	path string
}

func newReserve(config Config) *reserve {
	config.Reserve = cmp.Or(config.Reserve, defaultReserve)
	return &reserve{config, config.FS.PathJoin(config.Dir, "reserve")}
}

func (r *reserve) fits(size int64) bool {
	usage, err := r.FS.GetDiskUsage(r.Dir)
	return err != nil || usage.AvailBytes >= uint64(size)
}

// restore makes the file if it is missing and there is room to spare.
func (r *reserve) restore() {
	if info, err := r.FS.Stat(r.path); err == nil && info.Size() == r.Reserve || !r.fits(4*r.Reserve) {
		return
	}
	f, err := r.FS.Create(r.path, vfs.WriteCategoryUnspecified)
	if err == nil {
		_, err = f.Write(make([]byte, r.Reserve))
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		r.Log.Warn("cannot set room aside for the index", "error", err)
	}
}

func (r *reserve) spend() bool {
	spent := r.FS.Remove(r.path) == nil
	if spent {
		r.Log.Warn("the disk is full; only the room that was set aside for the index is left")
	}
	return spent
}

// makeRoom refuses an update that may not fit, as Pebble cannot go on after a
// failed write to its log.
func (r *reserve) makeRoom(size int64) error {
	if size += r.Reserve / 8; r.fits(size) || r.spend() && r.fits(size) {
		return nil
	}
	return fault.Errorf(fault.Full, "the disk that holds %s is full; free some room on it", r.Dir)
}

// onDiskFull runs before a failed write is tried once more.
func (r *reserve) onDiskFull() {
	if !r.spend() {
		time.Sleep(time.Second) // Pebble would retry a compaction without a pause
	}
}
