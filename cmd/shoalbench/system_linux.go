package main

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const freezeSignal = syscall.SIGSTOP

// ownGroup makes a child lead a process group, and die with us even if we are killed.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func signalGroup(leader *os.Process, signal syscall.Signal) error {
	err := syscall.Kill(-leader.Pid, signal)
	if errors.Is(err, syscall.ESRCH) {
		return os.ErrProcessDone
	}
	return err
}

// awaitExit blocks until a child has exited, without reaping it.
func awaitExit(child *os.Process) error {
	for {
		err := unix.Waitid(unix.P_PID, child.Pid, nil, unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// peakMemory is a finished child's largest resident size in bytes. A child
// starts from its parent's figure, so the measuring process streams all data.
func peakMemory(state *os.ProcessState) uint64 {
	return uint64(state.SysUsage().(*syscall.Rusage).Maxrss) << 10
}

func syncDisks() { unix.Sync() }
