package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shoalmr/shoal/jobs/internal/protocol"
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

// police kills native code that takes what no resource limit keeps from it. That on threads
// counts by user, and that on data lets one allocation of any size through.
func (p *process) police() {
	stat, err := os.Open(fmt.Sprintf("/proc/%d/stat", p.command.Process.Pid))
	if err != nil {
		return // it has ended
	}
	go func() {
		defer closeAll(stat)
		const threadsField, residentField = 17, 21 // after the name
		memory := p.program.host.memory
		for text := make([]byte, 512); p.excess.Load() == nil; time.Sleep(20 * time.Millisecond) {
			n, _ := stat.ReadAt(text, 0)
			fields := bytes.Fields(text[bytes.LastIndexByte(text[:n], ')')+1 : n])
			if len(fields) <= residentField {
				return
			}
			threads, _ := strconv.Atoi(string(fields[threadsField]))
			pages, _ := strconv.ParseInt(string(fields[residentField]), 10, 64)
			switch {
			case threads > maxThreads:
				p.excess.Store(new("the job's code started too many threads"))
			case pages*int64(os.Getpagesize()) > memory+memory/4:
				p.excess.Store(new(outOfMemory(memory)))
			default:
				continue
			}
			_ = p.command.Process.Kill() // it may have ended
		}
	}()
}
