// Package jobs runs jobs: on local files in this process, or on a cluster,
// where any member can submit, watch and cancel them. Both use one engine.
package jobs

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/builtin"
	"github.com/shoalmr/shoal/jobs/internal/worker"
)

// SuccessName is the empty file that marks a job's output as whole.
const SuccessName = "_SUCCESS"

// LeastMemory is the least that a worker can be given.
const LeastMemory = 64 << 20

// Spec says what to run.
type Spec struct {
	Job      string            `json:"job"`
	Params   map[string]string `json:"params,omitempty"`
	Inputs   []string          `json:"inputs"`
	Reducers int               `json:"reducers,omitempty"`
	// Output is a new folder in the cluster. Without one, the parts are kept
	// unnamed for the submitter to collect.
	Output string `json:"output,omitempty"`
	Force  bool   `json:"force,omitempty"`
	Copies int    `json:"copies,omitempty"`

	// NoCache neither reuses results nor keeps any.
	NoCache bool `json:"no_cache,omitempty"`
	// WaitSeconds is how long to wait for input or workers that are out of reach.
	WaitSeconds *float64 `json:"wait_seconds,omitempty"`
	// TimeoutSeconds is how long a task may make no progress.
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty"`
}

// The times that a job has unless it sets its own, and the longest that it may set.
const (
	defaultWait, defaultTimeout = 10 * time.Minute, 10 * time.Minute
	longestTime                 = 3650 * 24 * time.Hour
)

type limits struct{ Wait, Timeout time.Duration }

func (s Spec) limits() limits {
	inSeconds := func(n float64) time.Duration {
		return time.Duration(min(n, longestTime.Seconds()) * float64(time.Second))
	}
	l := limits{defaultWait, cmp.Or(inSeconds(s.TimeoutSeconds), defaultTimeout)}
	if s.WaitSeconds != nil {
		l.Wait = inSeconds(*s.WaitSeconds)
	}
	return l
}

// Check refuses a built-in job whose name, parameters or options are wrong, without
// looking at its input.
func (s Spec) Check() error {
	_, err := s.compile(builtin.Compile, nil)
	return err
}

// ErrOwnInput refuses to replace an output that the job would read.
func ErrOwnInput(output string) error {
	return fault.Errorf(fault.Invalid, "replacing %s would destroy the job's own input; choose an output outside the input", output)
}

// PartName returns the name of one of a job's parts. Names sort in part order.
func PartName(part, parts int) string {
	return fmt.Sprintf("part-%0*d", max(5, len(strconv.Itoa(parts-1))), part)
}

// Slots returns how many of the wanted slots a worker with this memory runs.
func Slots(wanted int, memory int64) int { return worker.Slots(wanted, memory) }

const idBytes = 6

// CheckID refuses what cannot be a job's ID.
func CheckID(id string) error {
	if raw, err := hex.DecodeString(id); err != nil || len(raw) != idBytes {
		return errNoJob(id)
	}
	return nil
}

func errNoJob(id string) error {
	return fault.Errorf(fault.NotFound, "there is no job %q; list them with 'shoal jobs'", id)
}

func newID() string {
	var id [idBytes]byte
	_, _ = rand.Read(id[:]) // it does not fail
	return hex.EncodeToString(id[:])
}
