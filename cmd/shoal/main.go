// Command shoal runs a peer, and stores files and runs jobs through one.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// Exit codes.
const (
	exitFailure = 1
	exitUsage   = 2
)

// usageError is a command line that is wrong in itself.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitStatus is the end of a command that has said all that there is to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// isFullDisk reports whether err is the system's bare word for it, with no next step yet.
func isFullDisk(err error) bool {
	_, bare := errors.AsType[*fs.PathError](err)
	return bare && errors.Is(err, syscall.ENOSPC)
}

func main() {
	ctx := untilSignal()
	root := newRoot()
	root.SetArgs(commandLine())
	command, err := root.ExecuteContextC(ctx)
	if status, said := errors.AsType[exitStatus](err); said {
		os.Exit(int(status))
	}
	_, usage := errors.AsType[usageError](err)
	switch {
	case err == nil || errors.Is(err, syscall.EPIPE):
		return
	case usage:
		notef("%v; see '%s --help'", err, command.CommandPath())
		os.Exit(exitUsage)
	case errors.Is(err, context.Canceled) && ctx.Err() != nil:
		notef("%v", context.Cause(ctx))
	case isFullDisk(err):
		notef("%v; free some room on that disk", err)
	default:
		notef("%v", err)
	}
	os.Exit(exitFailure)
}
