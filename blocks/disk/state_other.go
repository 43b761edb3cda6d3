//go:build !unix

package disk

import "os"

// State is never sure here, where a program can set all of a file's times.
func State(*os.File) (state string, sure bool) { return "", false }
