package main

import (
	"context"
	"io"
)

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
