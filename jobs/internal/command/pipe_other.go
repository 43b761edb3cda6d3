//go:build !linux

package command

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"
)

type end struct {
	file     *os.File
	released atomic.Bool
}

// open returns the command's end.
func (e *end) open(writes bool) (theirs *os.File, err error) {
	if e.file, theirs, err = os.Pipe(); writes {
		e.file, theirs = theirs, e.file
	}
	return theirs, err
}

func (e *end) read(into []byte) (int, error) {
	if e.released.Load() {
		e.release() // the time that this end has taken does not count
	}
	n, err := e.file.Read(into)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, io.EOF
	}
	return n, err
}

func (e *end) write(text []byte) (int, error) { return e.file.Write(text) }

func (e *end) release() {
	e.released.Store(true)
	_ = e.file.SetDeadline(time.Now().Add(releaseTime)) // where pipes have none, no process escapes
}
