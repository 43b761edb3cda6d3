package main

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// detached frees a process from this console.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.DETACHED_PROCESS}
}
