package main

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// attempts are each on something that the test has set up, and names in a file that it adds.
var attempts = map[string]func() error{
	"read":   func() error { return only(os.ReadFile(filepath.Join(folder, "secret"))) },
	"write":  func() error { return only(os.OpenFile(filepath.Join(folder, "secret"), os.O_WRONLY, 0)) },
	"create": func() error { return os.WriteFile(filepath.Join(folder, "new"), nil, 0o600) },
	"list":   func() error { return only(os.ReadDir(folder)) },
	"stat":   func() error { return only(os.Stat(filepath.Join(folder, "secret"))) },
	"chmod":  func() error { return os.Chmod(filepath.Join(folder, "secret"), 0o600) },
	"dial":   func() error { return only(net.DialTimeout("tcp", listener, 10*time.Second)) },
	"start":  func() error { return exec.Command(program, "-test.run=^$").Run() },
	"signal": func() error { return syscall.Kill(parent, 0) },
	"descriptor": func() error {
		return only(syscall.Read(inherited, make([]byte, 1)))
	},
	"environment": func() error {
		if os.Getenv("SHOAL_TEST_SECRET") == "" {
			return errors.New("it is not set")
		}
		return nil
	},
}

func only[T any](_ T, err error) error { return err }

var reachedAtFirst []string

func init() { reachedAtFirst = reach() }

func reach() (reached []string) {
	for name, attempt := range attempts {
		if attempt() == nil {
			reached = append(reached, name)
		}
	}
	return reached
}
