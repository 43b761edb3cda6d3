// Package warden starts commands so that all their processes can be ended, and end by
// themselves when this process is killed.
//
// On Unix the parent of a command is a warden: this very program, which the package takes
// over when it is initialized. A warden serves one command after another, and ends them all
// when its socket closes. On Linux it also inherits every orphan below it, so no daemon gets
// away; elsewhere it has the command's process group. On Windows a job object does all that.
package warden

import (
	"os"
	"time"
)

// killTime bounds the wait for processes that cannot be killed, such as another user's.
const killTime = 3 * time.Second

// Command is a program to start.
type Command struct {
	Path      string
	Args, Env []string
	Dir       string
}

// Stdio is a command's stdin, stdout and stderr.
type Stdio [3]*os.File

// Exit is how a command's first process has ended.
type Exit struct {
	Err    error // if set, it has not started, or its end is unknown
	Code   int   // -1 if it was killed
	Signal string
}
