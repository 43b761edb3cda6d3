//go:build !linux

package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/shoalmr/shoal/jobs/internal/protocol"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Platform is empty, as native code cannot be confined on this system.
func Platform() plan.Target { return "" }

func becomeNative(string, int64) error { return errors.ErrUnsupported }

// Executable is this program.
func Executable() (string, error) { return os.Executable() }

func startLinked(command *exec.Cmd) (_ protocol.Link, unlink func(), err error) {
	var down, up [2]*os.File
	if down[0], down[1], err = os.Pipe(); err == nil {
		up[0], up[1], err = os.Pipe()
	}
	defer closeAll(down[0], up[1])
	if unlink = func() { closeAll(down[1], up[0]) }; err == nil {
		command.Stdin, command.Stdout = down[0], up[1]
		err = command.Start()
	}
	if err != nil {
		unlink()
	}
	return protocol.Pipes(up[0], down[1]), unlink, err
}

func limitData(int64) error { return nil }

func (*process) police() {}

// endWithParent ends this process once the one that started it has ended.
func endWithParent() {
	id := os.Getppid()
	if runtime.GOOS != "windows" {
		for os.Getppid() == id {
			time.Sleep(time.Second)
		}
	} else if parent, err := os.FindProcess(id); err == nil { // there an orphan keeps its parent's number
		_, _ = parent.Wait()
	}
	os.Exit(1)
}
