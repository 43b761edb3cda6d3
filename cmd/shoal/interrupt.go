package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
)

// signalError is why a command stopped. It counts as a cancellation.
type signalError struct{ signal os.Signal }

func (signalError) Error() string { return "interrupted" }
func (signalError) Unwrap() error { return context.Canceled }

// untilSignal returns a context that ends on the first signal to stop. A second
// does not wait for the clean-up.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	// A closed pipe is an error like any other, so that temporary files are removed.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		cancel(signalError{<-signals})
		signal.Stop(signals)
	}()
	return ctx
}

// ctrlC reports whether ctx ended by the user's wish, not by a lost terminal or a shutdown.
func ctrlC(ctx context.Context) bool { return errors.Is(context.Cause(ctx), signalError{os.Interrupt}) }

// interruptible returns a reader that fails when ctx ends, even if a read of r,
// such as a terminal's or a pipe's, is blocked.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	reader, writer := io.Pipe()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		defer stop()
		_, err := io.CopyBuffer(writer, struct{ io.Reader }{r}, make([]byte, 512<<10))
		// Ctrl-C also ends the command that feeds a pipe, which must not pass for the end of the data.
		if err == nil {
			err = context.Cause(ctx)
		}
		writer.CloseWithError(err)
	}()
	return reader
}
