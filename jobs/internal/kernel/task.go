package kernel

import (
	"context"
	"io"
)

// Text yields a split's lines in batches, and io.EOF after the last. In a batch
// every line ends with one LF; it is valid until the next call.
type Text interface {
	Next() ([]byte, error)
	// Place says which stretch of a file the last batch is from.
	Place() Place
}

// Task is what the engine hands a job's code: one task's input and output.
// Which fields are set follows from the stage's source and sink.
type Task struct {
	Context      context.Context
	Stage, Index int

	Text       Text
	SplitSize  int64
	Sorted     *Records
	Broadcasts [][]byte // encoded records, in the order of the stage's broadcasts

	Shuffle *Partitioner
	File    io.Writer

	Watch    Watch
	Counters map[string]int64
	Log      []string
}
