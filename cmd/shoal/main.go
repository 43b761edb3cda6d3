// Command shoal runs a peer, and stores files and runs jobs through one.
package main

import (
	"context"
	"errors"
	"fmt"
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
	default:
		notef("%v", err)
	}
	os.Exit(exitFailure)
}
