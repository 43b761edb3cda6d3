//go:build !windows

package disk

// restrict has nothing to do, as temporary files are made with mode 0600.
func restrict(string) error { return nil }
