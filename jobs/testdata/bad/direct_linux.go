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

// writeToEngine puts data in the window, passes the turn and waits for it, as a link's flush does.
func writeToEngine(data []byte) {
	window, _ := syscall.Mmap(5, 0, len(data), syscall.PROT_WRITE, syscall.MAP_SHARED)
	signal := []byte{byte(2*copy(window, data) + 1), 0, 0, 0}
	syscall.Write(4, signal)
	syscall.Read(3, signal)
}
