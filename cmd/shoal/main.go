// Command shoal runs a peer, and stores files and runs jobs through one.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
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
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for the clean-up
	// A closed pipe is an error like any other, so that temporary files are removed.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	command, err := newRoot().ExecuteContextC(ctx)
	_, usage := errors.AsType[usageError](err)
	switch {
	case err == nil || errors.Is(err, syscall.EPIPE):
		return
	case usage:
		notef("%v; see '%s --help'", err, command.CommandPath())
		os.Exit(exitUsage)
	case ctx.Err() != nil && !errors.As(err, new(jobError)):
		notef("interrupted")
	default:
		notef("%v", err)
	}
	os.Exit(exitFailure)
}
