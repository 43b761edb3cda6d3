package protocol

import (
	"io"
	"unsafe"
)

// These use the link of the module's host. They return how many bytes they have moved, and
// 0 once the engine has gone. Writing none is a flush.

//go:wasmimport shoal read
func hostRead(at unsafe.Pointer, size uint32) uint32

//go:wasmimport shoal write
func hostWrite(at unsafe.Pointer, size uint32) uint32

type host struct{}

func (host) Read(p []byte) (int, error) {
	return moved(hostRead(unsafe.Pointer(unsafe.SliceData(p)), uint32(len(p))), p)
}

func (host) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	return moved(hostWrite(unsafe.Pointer(unsafe.SliceData(p)), uint32(len(p))), p)
}

func (host) Flush() error {
	hostWrite(nil, 0)
	return nil
}

func moved(n uint32, p []byte) (int, error) {
	if n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return int(n), nil
}

// Engine returns a job's link to the engine. It leaves the standard files to the job.
func Engine() (Link, error) { return host{}, nil }
