//go:build !linux

package disk

import "os"

// Uncache lets the system reuse the memory that caches a synced file.
func Uncache(*os.File) {}

// Expect sets room aside for a large file, which makes writing it cheaper.
func Expect(*os.File, int64) {}
