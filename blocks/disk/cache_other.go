//go:build !linux

package disk

import "os"

// Uncache lets the system reuse the memory that caches a synced file.
func Uncache(*os.File) {}
