package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// Uncache lets the system reuse the memory that caches a synced file.
func Uncache(f *os.File) { _ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) } // it is only advice
