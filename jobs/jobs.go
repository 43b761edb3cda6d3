// Package jobs runs jobs: on local files in this process, or on a cluster,
// where any member can submit, watch and cancel them. Both use one engine.
package jobs

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/worker"
	"github.com/shoalmr/shoal/jobs/plan"
)

// LeastMemory is the least that a worker can be given.
const LeastMemory = 64 << 20

// MaxRecordsPerTask is more than any block has.
const MaxRecordsPerTask = 1 << 30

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

	// Print says that the submitter will print the parts, which refuses any other output.
	Print bool `json:"print,omitempty"`

	// Builds, unless the job is built in, and its side Files are those that were given to the peer.
	Builds map[plan.Target]plan.Hash `json:"builds,omitempty"`
	Module string                    `json:"module,omitempty"` // see plan.Code
	Files  map[string]plan.Hash      `json:"files,omitempty"`
	// Archives names the side files that commands are to get unpacked.
	Archives map[string]plan.Archive `json:"archives,omitempty"`
	// Require keeps the job to the peers that have all these tags.
	Require []string `json:"require,omitempty"`

	Format         string `json:"format,omitempty"`
	OutputFormat   string `json:"output_format,omitempty"`
	RecordsPerTask int    `json:"records_per_task,omitempty"`
	Seed           uint64 `json:"seed,omitempty"`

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

func (s Spec) code() plan.Code {
	code := plan.Code{Name: s.Job, Builds: s.Builds, Module: s.Module, Params: s.Params, Files: s.Files, Seed: s.Seed, Format: s.Format, Output: s.OutputFormat}
	if code.RunsCommands() {
		code.Archives, code.Printed = s.Archives, s.Print
	}
	return code
}

// RunsCommands reports whether the job runs programs that nothing confines.
func (s Spec) RunsCommands() bool { return s.code().RunsCommands() }

// maxSideFiles keeps a job's record small.
const maxSideFiles = 1000

func (s Spec) check() error {
	_, err := plan.ParseFormat(s.Format)
	if err == nil {
		_, err = plan.ParseFormat(s.OutputFormat)
	}
	switch l := s.limits(); {
	case err != nil:
	case l.Wait < 0 || l.Timeout < 0 || s.RecordsPerTask < 0 || s.RecordsPerTask > MaxRecordsPerTask:
		err = errors.New("a job's times or its records per task are out of range")
	case len(s.Files) > 0 && len(s.Builds) == 0 && !s.RunsCommands():
		err = fmt.Errorf("%s takes no side files", s.Job)
	case len(s.Archives) > 0 && !s.RunsCommands():
		err = errors.New("only commands take archives")
	case len(s.Files) > maxSideFiles:
		err = fmt.Errorf("a job may have up to %d side files", maxSideFiles)
	case slices.ContainsFunc(slices.Collect(maps.Keys(s.Files)), func(name string) bool { return strings.Contains(name, "/") || !fs.ValidPath(name) || name == "." }):
		err = errors.New("a side file's name must be a plain one in UTF-8, with no slash")
	default:
		return nil
	}
	return fault.Errorf(fault.Invalid, "%v", err)
}

// ErrOwnInput refuses to replace an output that the job would read.
func ErrOwnInput(output string) error {
	return fault.Errorf(fault.Invalid, "replacing %s would destroy the job's own input; choose an output outside the input", output)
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
