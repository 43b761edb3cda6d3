//go:build unix

package main

import "syscall"

// detached frees a process from this terminal.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
