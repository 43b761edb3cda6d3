//go:build !linux

package main

import (
	"context"
	"errors"
	"os"
	"syscall"
)

// These only let the package compile: execute stops before it could call them.

const freezeSignal = syscall.Signal(0)

func runIsolated(context.Context, string) error     { return errors.ErrUnsupported }
func enterLoopback() error                          { return errors.ErrUnsupported }
func signalGroup(*os.Process, syscall.Signal) error { return errors.ErrUnsupported }
func awaitExit(*os.Process) error                   { return errors.ErrUnsupported }
func ownGroup() *syscall.SysProcAttr                { return nil }
func peakMemory(*os.ProcessState) uint64            { return 0 }
func syncDisks()                                    {}
