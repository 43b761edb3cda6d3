package db

import (
	"cmp"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoalmr/shoal/dht/fault"
)

const defaultReserve = 8 << 20

// The files of the reserve.
const forRunning, forStarting = "reserve", "reserve-start"

// reserve is room that is given up when the disk fills, so that the peer can still
// start, and record the removals that would free more.
type reserve struct{ Config }

func newReserve(config Config) *reserve {
	config.Reserve = cmp.Or(config.Reserve, defaultReserve)
	return &reserve{config}
}

func (r *reserve) fits(size int64) bool {
	usage, err := r.FS.GetDiskUsage(r.Dir)
	return err != nil || usage.AvailBytes >= uint64(size)
}

// restore makes the files that are missing, if there is room to spare.
func (r *reserve) restore() {
	for _, name := range []string{forStarting, forRunning} {
		path := r.FS.PathJoin(r.Dir, name)
		if info, err := r.FS.Stat(path); err == nil && info.Size() == r.Reserve || !r.fits(3*r.Reserve) {
			continue
		}
		f, err := r.FS.Create(path, vfs.WriteCategoryUnspecified)
		if err == nil {
			step := make([]byte, r.Reserve/64)
			for left := r.Reserve; left > 0 && err == nil; left -= int64(len(step)) {
				_, err = f.Write(step[:min(left, int64(len(step)))])
			}
			err = errors.Join(err, f.Close())
		}
		if err != nil {
			r.Log.Warn("cannot set room aside for the index", "error", err)
		}
	}
}

func (r *reserve) spend(name string) bool {
	spent := r.FS.Remove(r.FS.PathJoin(r.Dir, name)) == nil
	if spent {
		r.Log.Warn("the disk is full; only the room that was set aside for the index is left")
	}
	return spent
}

// makeRoom refuses what may not fit even with the given files gone, as Pebble cannot go
// on after a failed write to its log.
func (r *reserve) makeRoom(size int64, files ...string) error {
	for size += r.Reserve / 8; !r.fits(size); files = files[1:] {
		if len(files) == 0 {
			return fault.Errorf(fault.Full, "the disk that holds %s is full; free some room on it", r.Dir)
		}
		r.spend(files[0])
	}
	return nil
}

// onDiskFull runs before a failed write is tried once more.
func (r *reserve) onDiskFull() {
	if !r.spend(forRunning) {
		time.Sleep(time.Second) // Pebble would retry a compaction without a pause
	}
}
