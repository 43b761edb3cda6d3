package command

import (
	"cmp"
	"errors"
	"io"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Scripts read and print 8 KiB at a time. Were the engine woken for each, as Go's poller would
// have it, that would cost a tenth of a job's time. So a pipe is wide, and its end lets it fill
// or drain for a pause that follows the command's pace.
const leastPause, mostPause = 50 * time.Microsecond, 8 * time.Millisecond

// pipeBytes keeps a command for each core within half of the 64 MiB that a user's pipes may have.
var pipeBytes = min(max(16<<20/runtime.NumCPU(), 64<<10), 1<<20)

type end struct {
	file       *os.File
	descriptor int
	size       int

	pause    time.Duration
	moved    int // since the last pause
	released atomic.Bool
}

// open returns the command's end.
func (e *end) open(writes, wide bool) (*os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	} else if writes {
		ends[0], ends[1] = ends[1], ends[0]
	}
	e.descriptor, e.file = ends[0], os.NewFile(uintptr(ends[0]), "pipe") // which Go does not poll, as it still blocks
	if wide {
		_, _ = unix.FcntlInt(uintptr(e.descriptor), unix.F_SETPIPE_SZ, pipeBytes) // the usual size works too
	}
	e.size, _ = unix.FcntlInt(uintptr(e.descriptor), unix.F_GETPIPE_SZ, 0)
	_ = unix.SetNonblock(e.descriptor, true) // it is open
	return os.NewFile(uintptr(ends[1]), "pipe"), nil
}

func (e *end) read(into []byte) (int, error) {
	n, err := e.move(unix.Read, into, unix.POLLIN)
	if n == 0 && len(into) > 0 {
		return 0, cmp.Or(err, io.EOF)
	}
	return n, err
}

func (e *end) write(text []byte) (int, error) { return e.move(unix.Write, text, unix.POLLOUT) }

func (e *end) move(call func(int, []byte) (int, error), data []byte, ready int16) (int, error) {
	for paused := false; ; paused = true {
		released := e.released.Load()
		n, err := call(e.descriptor, data)
		switch {
		case !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR):
			e.moved += max(n, 0)
			return max(n, 0), err
		case released && errors.Is(err, unix.EAGAIN): // the other end is a process's that could not be ended
			return 0, io.EOF
		case paused:
			e.await(ready, quietTime)
		default:
			if e.moved > e.size/2 {
				e.pause /= 4
			} else if e.moved < e.size/4 {
				e.pause *= 2
			}
			e.pause, e.moved = min(max(e.pause, leastPause), mostPause), 0
			e.await(0, e.pause)
		}
	}
}

// await also returns if the other end closes, or for a signal.
func (e *end) await(ready int16, limit time.Duration) {
	_, _ = unix.Ppoll([]unix.PollFd{{Fd: int32(e.descriptor), Events: ready}}, new(unix.NsecToTimespec(int64(limit))), nil)
}

func (e *end) release() { e.released.Store(true) }
