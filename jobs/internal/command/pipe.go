package command

import (
	"errors"
	"io"
	"os"
	"sync/atomic"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/warden"
)

// errUnread means that a command has stopped reading, which is its right.
var errUnread = errors.New("the command reads no more")

// Once a pipe is released, only a process that could not be ended can make it give more than this.
const releasedBytes = 4 << 20

// pipe is this process's end of a command's stdin, stdout or stderr. Whatever passes is a sign of life.
type pipe struct {
	end
	watch *kernel.Watch

	// steps is odd while this end waits for the other, and once it is finished.
	steps    atomic.Int64
	finished atomic.Bool
	idle     atomic.Bool // what passes is no longer a sign of life
	late     int         // bytes that were read after its release
}

func waits(steps int64) bool { return steps%2 == 1 }

func newPipes(watch *kernel.Watch) (ours [3]*pipe, theirs warden.Stdio, err error) {
	var opened []*os.File
	for i := range ours {
		ours[i] = &pipe{watch: watch}
		if theirs[i], err = ours[i].open(i == 0, i < 2); err != nil {
			closeFiles(opened...)
			return ours, theirs, err
		}
		opened = append(opened, ours[i].file, theirs[i])
	}
	return ours, theirs, nil
}

func (p *pipe) Write(text []byte) (n int, _ error) {
	for n < len(text) {
		p.steps.Add(1)
		written, err := p.write(text[n:])
		if p.steps.Add(1); err != nil {
			return n, errUnread
		}
		n += written
		p.watch.Answer()
	}
	return n, nil
}

func (p *pipe) Read(into []byte) (int, error) {
	p.steps.Add(1)
	defer p.steps.Add(1)
	if p.late > releasedBytes {
		return 0, io.EOF
	}
	n, err := p.read(into)
	if p.released.Load() {
		p.late += n
	}
	if n > 0 && !p.idle.Load() {
		p.watch.Answer()
	}
	return n, err
}

func (p *pipe) finish() {
	p.steps.Add(1)
	p.finished.Store(true)
}
