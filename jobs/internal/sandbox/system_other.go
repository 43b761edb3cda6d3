//go:build !linux

package sandbox

import (
	"errors"
	"os"
	"syscall"

	"github.com/shoalmr/shoal/jobs/plan"
)

// Platform is empty, as native code cannot be confined on this system.
func Platform() plan.Target { return "" }

func becomeNative(string, int64) error { return errors.ErrUnsupported }

func executable() (string, error) { return os.Executable() }

func attributes() *syscall.SysProcAttr { return nil }

func pipe() (from, to *os.File, err error) { return os.Pipe() }

func limitData(int64) error { return nil }

func (*process) police() {}
