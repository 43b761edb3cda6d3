package mr

import (
	"io"
	"unsafe"
)

// These return how many bytes they moved, and 0 once the engine has gone.

//go:wasmimport shoal read
func hostRead(at unsafe.Pointer, size uint32) uint32

//go:wasmimport shoal write
func hostWrite(at unsafe.Pointer, size uint32) uint32

type host struct{}

func (host) Read(p []byte) (int, error) {
	return moved(hostRead(unsafe.Pointer(unsafe.SliceData(p)), uint32(len(p))), p)
}

func (host) Write(p []byte) (int, error) {
	return moved(hostWrite(unsafe.Pointer(unsafe.SliceData(p)), uint32(len(p))), p)
}

func moved(n uint32, p []byte) (int, error) {
	if n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return int(n), nil
}

// engine returns the pipes to the engine, which leave the standard ones to the job.
func engine() (io.Reader, io.Writer) { return host{}, host{} }
