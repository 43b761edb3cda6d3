// Package jobs runs jobs: on local files in this process, or on a cluster,
// where any member can submit, watch and cancel them. Both use one engine.
package jobs

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/builtin"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/worker"
	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/plan"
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
}

// Check refuses a job whose name, parameters or options are wrong, without
// looking at its input.
func (s Spec) Check() error {
	_, err := s.compile(nil)
	return err
}

func (s Spec) compile(splits []format.Split) (*mr.Program, error) {
	shape := plan.Shape{Splits: len(splits), Reducers: s.Reducers}
	for _, split := range splits {
		shape.Bytes += split.PlainSize()
	}
	return compile(plan.Code{Builtin: s.Job, Params: s.Params}, shape)
}

func compile(code plan.Code, shape plan.Shape) (*mr.Program, error) {
	program, err := builtin.Compile(code, shape)
	if err != nil {
		return nil, fault.Errorf(fault.Invalid, "%v", err)
	}
	return program, nil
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
