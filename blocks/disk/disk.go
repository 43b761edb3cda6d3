// Package disk holds the steps that make a write survive a power cut.
package disk

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
)

// Finish syncs and closes a file.
func Finish(f *os.File) error { return errors.Join(f.Sync(), f.Close()) }

// Rename moves a finished file or folder into place for good.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(to))
}

// SyncDir makes the names in a folder durable.
func SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // folders cannot be synced there; NTFS journals their changes
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return Finish(f)
}

// WriteFile replaces a file, wholly or not at all, with one that only its owner
// can read.
func WriteFile(path string, data []byte) error {
	return ReplaceFile(path, func(f *os.File) error {
		if err := restrict(f.Name()); err != nil {
			return err
		}
		_, err := f.Write(data)
		return err
	})
}

// ReplaceFile durably replaces a file, wholly or not at all, with what write writes.
func ReplaceFile(path string, write func(*os.File) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".shoal-")
	if err != nil {
		return err
	}
	err = write(f)
	if err = errors.Join(err, Finish(f)); err == nil {
		err = Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}
