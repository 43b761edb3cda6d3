//go:build !wasip1

package mr

import (
	"io"
	"os"
)

// engine returns the pipes to the engine, which leave the standard ones to the job.
func engine() (io.Reader, io.Writer) { return os.NewFile(3, "engine"), os.NewFile(4, "engine") }
