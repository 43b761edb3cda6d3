package command

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/warden"
)

// errUnread means that a command has stopped reading, which is its right.
var errUnread = errors.New("the command reads no more")

// pipe is this process's end of a command's stdin, stdout or stderr. Whatever passes is a sign of life.
type pipe struct {
	file  *os.File
	watch *kernel.Watch

	// steps is odd while this end waits for the other, and once it is finished.
	steps    atomic.Int64
	finished chan struct{}
	released atomic.Bool
}

func waits(steps int64) bool { return steps%2 == 1 }

func newPipes(watch *kernel.Watch) (ours [3]*pipe, theirs warden.Stdio, _ error) {
	var opened []*os.File
	for i := range ours {
		reading, writing, err := os.Pipe()
		if err != nil {
			closeFiles(opened...)
			return ours, theirs, err
		}
		opened, ours[i] = append(opened, reading, writing), &pipe{file: reading, watch: watch, finished: make(chan struct{})}
		if theirs[i] = writing; i == 0 {
			ours[i].file, theirs[i] = writing, reading
		}
	}
	widen(ours[0].file)
	widen(ours[1].file)
	return ours, theirs, nil
}

func (p *pipe) Write(text []byte) (int, error) {
	p.steps.Add(1)
	defer p.steps.Add(1)
	n, err := p.file.Write(text)
	if err != nil {
		return n, errUnread
	}
	p.watch.Answer()
	return n, nil
}

func (p *pipe) Read(into []byte) (int, error) {
	p.steps.Add(1)
	defer p.steps.Add(1)
	if p.released.Load() {
		p.release()
	}
	n, err := p.file.Read(into)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, io.EOF
	} else if n > 0 {
		p.watch.Answer()
	}
	return n, err
}

func (p *pipe) finish() {
	p.steps.Add(1)
	close(p.finished)
}

// release keeps a process that could not be ended from holding the task up.
func (p *pipe) release() {
	p.released.Store(true)
	_ = p.file.SetDeadline(time.Now().Add(5 * quietTime)) // where pipes have none, no process escapes
}
