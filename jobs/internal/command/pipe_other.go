//go:build !linux

package command

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"
)

// releaseTime is how long, in all, a pipe still waits for a process that could not be ended.
const releaseTime = 5 * time.Second

type end struct {
	file     *os.File
	waited   time.Duration // since its release
	released atomic.Bool
}

// open returns the command's end.
func (e *end) open(writes, _ bool) (theirs *os.File, err error) {
	if e.file, theirs, err = os.Pipe(); writes {
		e.file, theirs = theirs, e.file
	}
	return theirs, err
}

func (e *end) read(into []byte) (int, error) {
	if began := time.Now(); e.released.Load() {
		_ = e.file.SetDeadline(began.Add(releaseTime - e.waited)) // the time that this end has taken does not count
		defer func() { e.waited += time.Since(began) }()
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
