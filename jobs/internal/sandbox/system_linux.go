package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shoalmr/shoal/jobs/internal/protocol"
)

// Executable is this program even once an upgrade has replaced its file.
func Executable() (string, error) { return "/proc/self/exe", nil }

// startLinked starts a process with a window to it. A terminal's signals do not reach the
// process, and it ends with this one.
func startLinked(command *exec.Cmd) (_ protocol.Link, unlink func(), err error) {
	window, memory, err := newWindow()
	if err != nil {
		return nil, nil, err
	}
	// These pipes block, so that the kernel hands the core straight from one end to the other.
	var down, up [2]*os.File
	if down, err = blockingPipe(); err == nil {
		up, err = blockingPipe()
	}
	defer closeAll(down[0], up[1], window)
	unlink = func() {
		closeAll(down[1], up[0])
		_ = unix.Munmap(memory) // it is mapped
	}
	if err == nil {
		command.ExtraFiles, command.SysProcAttr = []*os.File{down[0], up[1], window}, &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
		err = command.Start()
	}
	if err != nil {
		unlink()
	}
	return protocol.NewWindow(memory, up[0], down[1]), unlink, err
}

// newWindow returns memory whose size the job cannot change.
func newWindow() (*os.File, []byte, error) {
	descriptor, err := unix.MemfdCreate(processName, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, nil, err
	}
	window := os.NewFile(uintptr(descriptor), "window")
	var memory []byte
	if err = window.Truncate(protocol.WindowBytes); err == nil {
		_, err = unix.FcntlInt(uintptr(descriptor), unix.F_ADD_SEALS, unix.F_SEAL_GROW|unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	}
	if err == nil {
		memory, err = unix.Mmap(descriptor, 0, protocol.WindowBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		closeAll(window)
	}
	return window, memory, err
}

func blockingPipe() (ends [2]*os.File, _ error) {
	var descriptors [2]int
	if err := unix.Pipe2(descriptors[:], unix.O_CLOEXEC); err != nil {
		return ends, err
	}
	return [2]*os.File{os.NewFile(uintptr(descriptors[0]), "pipe"), os.NewFile(uintptr(descriptors[1]), "pipe")}, nil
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
		memory, leaderless := p.program.host.memory, 0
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
			case string(fields[0]) == "Z" && threads > 1: // its memory no longer shows
				if leaderless++; leaderless < 50 { // as for a moment when it ends
					continue
				}
				p.excess.Store(new("the job's code ended its first thread"))
			case pages*int64(os.Getpagesize()) > memory+memory/4:
				p.excess.Store(new(outOfMemory(memory)))
			default:
				continue
			}
			_ = p.command.Process.Kill() // it may have ended
		}
	}()
}

// endWithParent has nothing to do, as the kernel sees to that.
func endWithParent() {}
