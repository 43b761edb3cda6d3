package mr

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

// The counters that every job has.
const inputCounter, outputCounter = "input_records", "output_records"

// Counters and logs travel with every result, so they are bounded.
const (
	maxCounters    = 100
	maxCounterName = 100
	maxLogLines    = 20
	maxLogLine     = 500
)

// task is a running task. A step that fails records why, and the source stops.
type task struct {
	*kernel.Task
	sampling bool // only the start of the split is wanted
	textRead int
	err      error
}

func (t *task) fail(err error) {
	if err != nil && t.err == nil {
		t.err = err
	}
}

// blame is fail for an error of the job's own.
func (t *task) blame(err error) {
	if err != nil {
		t.fail(t.Watch.Blame(err))
	}
}

// going is checked once a batch, and reports whether the task should go on.
func (t *task) going() bool {
	t.Watch.Answer()
	t.fail(context.Cause(t.Context))
	if t.Shuffle != nil {
		t.fail(t.Shuffle.Err())
	}
	return t.err == nil
}

// stepping is going for each record: it does the work only when the engine asks.
func (t *task) stepping() bool {
	if t.Watch.Asked() {
		return t.going()
	}
	return t.err == nil
}

// feedLines passes a batch on, a line at a time if the task is to be careful.
func (t *task) feedLines(batch []byte, emit func([]byte, None)) {
	t.count(inputCounter, int64(bytes.Count(batch, []byte{'\n'})))
	if !t.Watch.Careful {
		emit(batch, None{})
		return
	}
	for line := range bytes.Lines(batch) {
		if t.stepping() {
			t.Watch.Enter(t.Text.Place(), line[:len(line)-1])
			emit(line, None{})
		}
	}
	t.Watch.Leave()
}

func (t *task) count(name string, n int64) {
	if t.Counters == nil {
		t.Counters = map[string]int64{}
	}
	before := len(t.Counters)
	if t.Counters[name] += n; len(t.Counters) > before && (before >= maxCounters || len(name) > maxCounterName) {
		t.blame(fmt.Errorf("a task may have %d counters, with names of up to %d bytes", maxCounters, maxCounterName))
	}
}

func (t *task) log(line string) {
	if len(t.Log) < maxLogLines {
		t.Log = append(t.Log, strings.Clone(line[:min(len(line), maxLogLine)]))
	}
}
