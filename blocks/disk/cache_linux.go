package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// Uncache lets the system reuse the memory that caches a synced file.
func Uncache(f *os.File) { _ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) } // it is only advice

// Expect sets room aside for a large file, which makes writing it cheaper.
func Expect(f *os.File, size int64) {
	if size >= 1<<20 {
		_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size) // writing says if there is no room
	}
}
