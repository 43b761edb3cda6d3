package disk

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Staging is a hidden place beside a target, where a file or folder is built so
// that the target never shows half-written.
type Staging struct {
	Path   string // does not exist yet
	target string
}

// Stage makes the target's parents, and picks the place.
func Stage(target string) (Staging, error) {
	target = filepath.Clean(target)
	return Staging{Path: hiddenBeside(target), target: target}, os.MkdirAll(filepath.Dir(target), 0o777)
}

func hiddenBeside(target string) string {
	return filepath.Join(filepath.Dir(target), ".shoal-"+rand.Text()[:10])
}

// Publish durably moves what was built, which must have been synced, to the
// target. What is there is removed if replace is set, and is otherwise an error.
func (s Staging) Publish(replace bool) error {
	if _, err := os.Lstat(s.target); errors.Is(err, fs.ErrNotExist) {
		return Rename(s.Path, s.target)
	} else if !replace {
		return &fs.PathError{Op: "create", Path: s.target, Err: fs.ErrExist}
	}
	old := hiddenBeside(s.target)
	if err := os.Rename(s.target, old); err != nil {
		return err
	}
	if err := os.Rename(s.Path, s.target); err != nil {
		return errors.Join(err, os.Rename(old, s.target))
	}
	return errors.Join(SyncDir(filepath.Dir(s.target)), os.RemoveAll(old))
}

// Discard removes whatever has not been published.
func (s Staging) Discard() { _ = os.RemoveAll(s.Path) }
