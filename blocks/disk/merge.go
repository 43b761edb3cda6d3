package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Merge moves what is in one folder into another, as cp -r would leave it. It follows
// no link, so nothing lands elsewhere, and it moves nothing if anything is in the way.
func Merge(from, to string) error {
	tried := map[string]bool{}
	err := merge(from, to, func(from, to string, _ fs.FileInfo) error {
		folder := filepath.Dir(to)
		if tried[folder] {
			return nil
		}
		tried[folder] = true
		return Unwritable(folder, tryMove(from, to))
	})
	if err != nil {
		return err
	}
	return merge(from, to, func(from, to string, old fs.FileInfo) error {
		if old != nil { // its contents go only when the new ones are on disk
			f, err := os.OpenFile(from, os.O_WRONLY, 0)
			if err != nil {
				return err
			} else if err := cmp.Or(f.Chmod(old.Mode().Perm()), Finish(f)); err != nil {
				return err
			}
		}
		return os.Rename(from, to)
	})
}

// tryMove moves a stand-in, which finds a folder that is read-only or on another disk.
func tryMove(from, to string) error {
	from, to = hiddenBeside(from), hiddenBeside(to)
	if err := os.WriteFile(from, nil, 0o600); err != nil {
		return err
	} else if err := os.Rename(from, to); err != nil {
		return errors.Join(err, os.Remove(from))
	}
	return os.Remove(to)
}

func merge(from, to string, move func(from, to string, old fs.FileInfo) error) error {
	entries, err := os.ReadDir(from)
	for i := 0; err == nil && i < len(entries); i++ {
		from, to := filepath.Join(from, entries[i].Name()), filepath.Join(to, entries[i].Name())
		switch old, failure := os.Lstat(to); {
		case errors.Is(failure, fs.ErrNotExist):
			err = move(from, to, nil)
		case failure != nil:
			err = failure
		case old.IsDir() && entries[i].IsDir():
			err = merge(from, to, move)
		case old.Mode().IsRegular() && !entries[i].IsDir():
			err = move(from, to, old)
		case old.IsDir() || old.Mode().IsRegular():
			err = fmt.Errorf("%s exists, and only one of it and what would replace it is a folder; choose another name", to)
		default:
			err = fmt.Errorf("%s is a link or a device, and is not written through; remove it, or choose another name", to)
		}
		err = Unwritable(to, err)
	}
	return err
}
