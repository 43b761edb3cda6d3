package protocol

import (
	"io"
	"syscall"
	"unsafe"
)

// Engine returns a job's process's link to the engine. It leaves the standard files to the job.
func Engine() (Link, error) {
	memory, err := syscall.Mmap(WindowFile, 0, WindowBytes, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	return NewWindow(memory, turnPipe(WindowFile-2), turnPipe(WindowFile-1)), err
}

// turnPipe waits without telling Go's scheduler, which would wake another thread at each turn only
// to find nothing to do. A job has one core, so its other goroutines wait too.
type turnPipe uintptr

func (p turnPipe) Read(into []byte) (int, error)  { return p.call(syscall.SYS_READ, into) }
func (p turnPipe) Write(from []byte) (int, error) { return p.call(syscall.SYS_WRITE, from) }

func (p turnPipe) call(number uintptr, data []byte) (int, error) {
	for {
		switch n, _, errno := syscall.RawSyscall(number, uintptr(p), uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data))); {
		case errno == 0 && n == 0:
			return 0, io.EOF
		case errno == 0:
			return int(n), nil
		case errno != syscall.EINTR:
			return 0, errno
		}
	}
}
