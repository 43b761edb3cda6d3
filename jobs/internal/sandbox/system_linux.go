package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shoalmr/shoal/jobs/internal/protocol"
	"github.com/shoalmr/shoal/jobs/plan"
)

// executable is this program even once an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// attributes keep a terminal's signals from the process, and end it with this one.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

// pipe returns one that takes a whole frame. It blocks, since the kernel then hands the
// core straight from one end to the other.
func pipe() (from, to *os.File, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, nil, err
	}
	_, _ = unix.FcntlInt(uintptr(ends[0]), unix.F_SETPIPE_SZ, 2*protocol.FrameBytes) // a smaller one is only slower
	return os.NewFile(uintptr(ends[0]), "pipe"), os.NewFile(uintptr(ends[1]), "pipe"), nil
}

// limitData lets this process take so much more memory than it has.
func limitData(more int64) error {
	var size, data int64
	status, err := os.ReadFile("/proc/self/statm")
	if err == nil {
		_, err = fmt.Sscan(string(status), &size, &size, &size, &size, &size, &data)
	}
	if err != nil {
		return err
	}
	limit := uint64(data*int64(os.Getpagesize()) + more)
	return unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit})
}

// maxThreads is far more than Go's runtime needs for one core.
const maxThreads = 256

// limitThreads kills native code that would use up the host's process numbers. No resource
// limit does that, as they count by user. It returns whether it has.
func limitThreads(p *os.Process, target plan.Target) (killed func() bool) {
	var crowded atomic.Bool
	if target == plan.Script || target == plan.Wasm {
		return crowded.Load
	}
	stat, err := os.Open(fmt.Sprintf("/proc/%d/stat", p.Pid))
	if err != nil {
		return crowded.Load // it has ended
	}
	go func() {
		defer closeAll(stat)
		const threadsField = 17 // after the name
		for text := make([]byte, 512); ; time.Sleep(20 * time.Millisecond) {
			n, _ := stat.ReadAt(text, 0)
			fields := bytes.Fields(text[bytes.LastIndexByte(text[:n], ')')+1 : n])
			if len(fields) <= threadsField {
				return
			}
			if threads, _ := strconv.Atoi(string(fields[threadsField])); threads > maxThreads {
				crowded.Store(true)
				_ = p.Kill() // it may have ended
			}
		}
	}()
	return crowded.Load
}
