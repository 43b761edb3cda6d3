package main

import "syscall"

// These are calls that Go's runtime needs in other forms. This file's init runs before reach.go's.
func init() {
	attempts["tgkill"] = func() error { return syscall.Tgkill(parent, parent, 0) }
	attempts["fork"] = func() error {
		child, _, errno := syscall.RawSyscall6(syscall.SYS_CLONE, uintptr(syscall.SIGCHLD), 0, 0, 0, 0, 0)
		if errno != 0 {
			return errno
		} else if child == 0 {
			syscall.RawSyscall(syscall.SYS_EXIT_GROUP, 0, 0, 0)
		}
		return nil
	}
}

func writeToEngine(data []byte) { syscall.Write(4, data) }
