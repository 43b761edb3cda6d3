//go:build unix

package disk

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// coarsestTime is the step of the timestamps of any file system in use.
const coarsestTime = 2 * time.Second

// State returns a text that changes whenever the file does, as it holds the time of
// the last change, which no program can set. sure is false if that was too recent to
// tell from the next.
func State(f *os.File) (state string, sure bool) {
	var stat unix.Stat_t
	err := unix.Fstat(int(f.Fd()), &stat)
	return fmt.Sprint(stat.Ino, stat.Size, stat.Mtim, stat.Ctim), err == nil && time.Since(time.Unix(stat.Ctim.Unix())) > coarsestTime
}
