package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// runIsolated runs this program again in a new network namespace, with one more variable set.
func runIsolated(ctx context.Context, variable string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := command(ctx, self, os.Args[1:]...)
	cmd.Env = append(cmd.Environ(), variable)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// It has engines to stop, so it is asked to end and is given time.
	cmd.WaitDelay = time.Minute
	attr := cmd.SysProcAttr
	attr.Pdeathsig = syscall.SIGTERM
	attr.Cloneflags = syscall.CLONE_NEWNET
	if os.Geteuid() != 0 {
		attr.Cloneflags |= syscall.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("making a network namespace: %w; run as root, or allow unprivileged user namespaces", err)
	}
	err = cmd.Wait()
	if cmd.ProcessState.ExitCode() == 1 {
		return errReported
	}
	return err
}

// enterLoopback brings loopback up, once sure that there is no other network:
// Spark's daemons would run code for anyone who could reach them.
func enterLoopback() (err error) {
	links, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 {
			return fmt.Errorf("not in a new network namespace, as %s is up; unset %s", link.Name, scratchVariable)
		}
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unix.Close(socket)) }()
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return os.NewSyscallError("bringing loopback up", unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
}
