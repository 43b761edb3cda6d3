//go:build !linux && !wasip1

package protocol

import "os"

// Engine returns a job's process's link to the engine. Here such a process is always an
// interpreter, which keeps the standard files from the job.
func Engine() (Link, error) { return Pipes(os.Stdin, os.Stdout), nil }
