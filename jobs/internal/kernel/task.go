package kernel

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/shoalmr/shoal/jobs/plan"
)

// Program is a compiled job.
type Program struct {
	Plan plan.Plan
	// Sample has a text for each input, and Expect the result, if the job carries them.
	Sample []string
	Expect *string
	// Places names the lines of each stage's steps, for a failure that leaves no trace.
	Places []string

	// Run runs one task. Many may run at once.
	Run func(*Task) error `json:"-"`
	// Close frees what running tasks has taken.
	Close func() `json:"-"`
}

// Input yields a split's records in batches, and io.EOF after the last. A batch is
// valid until the next call.
type Input interface {
	Next() (Batch, error)
}

// Giver is an Input whose batches can be had for good, at less cost than a copy.
type Giver interface {
	// GiveAway makes all the task's further batches stay valid.
	GiveAway()
}

// Shuffle takes a task's pairs.
type Shuffle interface {
	// Add copies a record into a partition.
	Add(partition int, key, value []byte)
	// Err returns the first error so far.
	Err() error
}

// Output takes a task's part or, in a stage that names its files, each of those.
type Output interface {
	io.Writer
	// Create ends the file before, and starts another.
	Create(name string) error
}

// Broadcast is the whole output of an earlier stage.
type Broadcast struct {
	// Digest is the same only for the same records.
	Digest [16]byte
	Read   func() ([]byte, error) `json:"-"`
}

// Order says which task to run, and how.
type Order struct {
	Stage, Index int
	SplitSize    int64
	Broadcasts   []Broadcast // in the stage's order

	// Careful makes the code take one record at a time, and say which key it is at.
	Careful bool
	// SendAddends leaves the stage's Sum to the engine.
	SendAddends bool
	// Uncombined leaves out the combiners, and Tracing fills in Steps, to try a job out.
	Uncombined, Tracing bool
}

// Report is what a task has to say beside its output.
type Report struct {
	Counters map[string]int64
	Steps    []*Step
	Combined bool // it has a combiner
}

// Step is what one step of a task gave.
type Step struct {
	Name    string
	Records int
	First   []string
}

// Attempt is what only commands get to know of a run of a task, and to use.
type Attempt struct {
	Job     string
	Number  int // from 0, and its own among the task's attempts
	Timeout time.Duration

	// The split is Length bytes of File from Start on.
	File          string
	Start, Length int64

	// Sort begins a sort of about so many bytes in the slot's memory, in a task that reads a split.
	Sort func(size int64) *Sorter
	// Say tells how the task gets on, while it runs.
	Say func(status string)
}

// Task is what the engine hands a job's code: one task's input and output.
// Which fields are set follows from the stage's source and sink.
type Task struct {
	Context context.Context
	Order
	Report
	Attempt Attempt

	Input  Input
	Sorted *Records

	Shuffle Shuffle
	Output  Output
	Log     func(line string)

	Watch Watch
}

// Counters travel with every result, so they are bounded.
const maxCounters, maxCounterName = 128, 200

// CheckCounters refuses counters that are too many, or whose names are too long.
func CheckCounters(counters map[string]int64) error {
	for name := range counters {
		if len(counters) > maxCounters || len(name) > maxCounterName {
			return fmt.Errorf("a task may have %d counters, with names of up to %d bytes", maxCounters, maxCounterName)
		}
	}
	return nil
}
