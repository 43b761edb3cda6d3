package protocol

import (
	"os"
	"syscall"
)

// Engine returns a job's process's link to the engine. It leaves the standard files to the job.
func Engine() (Link, error) {
	memory, err := syscall.Mmap(WindowFile, 0, WindowBytes, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	return NewWindow(memory, os.NewFile(WindowFile-2, "engine"), os.NewFile(WindowFile-1, "engine")), err
}
