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

// isFullDisk reports whether err is the system's bare word for it, with no next step yet.
func isFullDisk(err error) bool {
	_, bare := errors.AsType[*fs.PathError](err)
	return bare && errors.Is(err, syscall.ENOSPC)
}

func main() {
	ctx := untilSignal()
	command, err := newRoot().ExecuteContextC(ctx)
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
