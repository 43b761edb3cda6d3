// Package command runs jobs whose steps are programs that read and print lines. Nothing
// confines them, so whoever uses it must know that the machine's owner allows the job.
//
// A [Job] says what to run and how lines turn into pairs. Each attempt at a task gets a new
// folder and a clean environment, and leaves no process behind.
package command

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/sandbox"
	"github.com/shoalmr/shoal/jobs/plan"
)

// The counters that every such job has.
const (
	InputCounter     = "input_records"
	MapOutputCounter = "map_output_records"
	OutputCounter    = "output_records"
)

// Pairs gives emit keys and values, each valid during the call, until either fails.
type Pairs func(emit func(key, value []byte) error) error

// Step is a command, or else Builtin. With neither it passes its pairs on.
type Step struct {
	Text string
	Args []string // if there are none, the system's shell runs the text
	In   Joiner
	Out  Splitter

	Builtin func(Pairs) Pairs // of a combiner's unsorted pairs, or a reducer's
	// Extended variables may name others, as in PATH=$PATH:/opt/bin. Those in Env come after, as they are.
	Extended, Env map[string]string
	Attempts      int // these two are as in plan.Stage
	Solo          bool
}

// Job is a mapper and, if there are reducers, a combiner and a reducer.
type Job struct {
	Format   plan.Format
	Division format.Division
	// Admit, if set, chooses among the input's files or refuses them.
	Admit func([]format.File) ([]format.File, error)
	// Records, if set, makes pairs of a split. Otherwise the mapper gets it as it is.
	Records func(kernel.Input) Pairs

	Map, Combine, Reduce Step
	// Miscut is set if the combiner's lines are cut otherwise than it gets them.
	Miscut    bool
	Reducers  func(plan.Shape) int
	Partition func(key []byte, partitions int) int
	// Order, if set, appends at least one byte, and these sort as the key is to.
	Order func(dst, key []byte) []byte

	// Output, if set, writes the last step's pairs. Otherwise a part is just what that prints.
	Output      *Joiner
	Compression split.Compression
	Lazy        bool // leaves out the parts that are empty
	Discard     bool // and this all of them

	// Environment, if set, returns further variables for a task.
	Environment func(Task) map[string]string
	// Aliases are names under which its commands find this program.
	Aliases []string
	// Reporter starts the lines on stderr that set counters and the status.
	Reporter string
	AnyExit  bool // is a success
	Advice   Advice
	Warnings []string
}

// Advice is how errors name what a user can change.
type Advice struct {
	Ship    string // the flag for side files
	Timeout string
	AnyExit string // how to have a failure ignored
}

// Task is what a job's commands may be told.
type Task struct {
	kernel.Attempt
	IsMap          bool
	Index          int
	Maps, Reducers int
	Out            string // the folder whose files join the output
}

// Host is a machine that runs commands.
type Host struct {
	// Scratch makes a new folder for a job's tasks.
	Scratch func() (string, error)
	// Home is the folder of the peer that commands talk to, should they run this program.
	Home string
}

// program is one job on one host.
type program struct {
	*Job
	plan plan.Plan
	site *site
}

// Compile plans a job. It makes and starts nothing before a task runs.
func (h Host) Compile(job *Job, code plan.Code, shape plan.Shape, locate sandbox.Locate) (*kernel.Program, error) {
	if len(shape.Inputs) == 0 {
		shape.Inputs = []plan.Input{{}}
	} else if len(shape.Inputs) > 1 {
		return nil, fmt.Errorf("%s reads one input", code.Name)
	}
	stages := []plan.Stage{{Name: "map", Tasks: shape.Inputs[0].Splits, Reads: plan.Splits, Solo: job.Map.Solo, Attempts: job.Map.Attempts}}
	if reducers := job.Reducers(shape); reducers > 0 {
		stages[0].Writes, stages[0].Partitions = plan.Shuffle, reducers
		// Few reducers would leave cores idle while they sort, and each sort would outgrow the caches.
		stages[0].Presorted = shape.Inputs[0].Bytes/int64(reducers) > 2*plan.GroupedPerPartition
		stages = append(stages, plan.Stage{Name: "reduce", Tasks: reducers, Reads: plan.Partition, From: []int{0}, Solo: job.Reduce.Solo, Attempts: job.Reduce.Attempts})
	}
	last := &stages[len(stages)-1]
	last.Writes, last.Naming = plan.Files, !code.Printed
	p := &program{job, plan.Plan{Version: plan.Version, Code: code, Shape: shape, Formats: []plan.Format{job.Format}, Stages: stages}, newSite(h, code, job.Aliases, locate)}
	return &kernel.Program{Plan: p.plan, Run: p.run, Close: p.site.close}, p.plan.Validate()
}

// CheckVariable refuses what an environment cannot hold.
func CheckVariable(name, value string) error {
	const longest = 128<<10 - 2 // on Linux
	switch {
	case name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00"):
		return fmt.Errorf("%q cannot be passed in a command's environment", name)
	case !utf8.ValidString(name + value): // the API's JSON would change it
		return fmt.Errorf("%q is not in UTF-8; write other bytes as the command's own escapes", name)
	case len(name)+len(value) > longest:
		return fmt.Errorf("%s is over the 128 KiB that a command can be passed at once; put it in a side file", name)
	}
	return nil
}
