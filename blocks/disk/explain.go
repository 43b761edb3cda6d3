package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// Unreadable words the system's failure to read a path for its user. Other errors, and
// nil, are returned as they are.
func Unreadable(path string, err error) error {
	switch cause := systemCause(err); {
	case cause == nil:
		return err
	case errors.Is(cause, syscall.ELOOP):
		return fmt.Errorf("the link %s leads round in a loop; remove it, or name just the files", path)
	case errors.Is(cause, fs.ErrNotExist):
		return fmt.Errorf("%s has vanished, or is a link to nothing; remove the link, or try again", path)
	default:
		return fmt.Errorf("cannot read %s: %w; make it readable, or leave it out", path, cause)
	}
}

// Unwritable is as Unreadable, for writing.
func Unwritable(path string, err error) error {
	switch cause := systemCause(err); {
	case cause == nil:
		return err
	case errors.Is(cause, syscall.ENOSPC):
		return fmt.Errorf("cannot write to %s: %w; free some room, or choose another place", path, cause)
	default:
		return fmt.Errorf("cannot write to %s: %w; choose another place", path, cause)
	}
}

// systemCause leaves out the system call and its paths, which may be temporary ones.
func systemCause(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	} else if failure, ok := errors.AsType[*os.LinkError](err); ok {
		return failure.Err
	}
	return nil
}
