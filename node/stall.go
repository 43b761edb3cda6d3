package node

import (
	"fmt"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	stallTime = time.Minute
	// A stall is reported every two seconds. One report alone may be of a process that was frozen.
	stallReports = 15
)

// watchDisk returns the real disk. A write to it that hangs takes the peer off the
// network, as the others would wait for it for as long as it answered their probes.
func (n *Node) watchDisk() vfs.FS {
	var mu sync.Mutex
	var last time.Time
	reports := 0
	disk, watcher := vfs.WithDiskHealthChecks(vfs.Default, stallTime, nil, func(stall vfs.DiskSlowInfo) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(last) > stallTime/10 {
			reports = 0
		}
		if last, reports = time.Now(), reports+1; reports == stallReports {
			n.stop(fmt.Errorf("a write to %s has hung for %s; check the disk, and start the peer again", stall.Path, stall.Duration.Round(time.Second)))
		}
	})
	n.onClose(watcher.Close)
	return disk
}
