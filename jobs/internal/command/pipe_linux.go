package command

import (
	"os"

	"golang.org/x/sys/unix"
)

// widen lets a command and the engine each work for longer between their turns.
func widen(pipe *os.File) {
	const size = 1 << 20
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(descriptor uintptr) {
			_, _ = unix.FcntlInt(descriptor, unix.F_SETPIPE_SZ, size) // the usual size works too
		})
	}
}
