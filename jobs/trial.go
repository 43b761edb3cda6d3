package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"math"
	"os"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/rehearse"
	"github.com/shoalmr/shoal/jobs/internal/sandbox"
	"github.com/shoalmr/shoal/jobs/internal/star"
	"github.com/shoalmr/shoal/jobs/plan"
)

// CaseVariable names the file that Trial.Save has written, to a Go job that is to run it by itself.
const CaseVariable = rehearse.Variable

// Trial is a job on a few records, to be tried or debugged.
type Trial struct {
	planner planner
	inputs  []kernel.Batches
	expect  *string
	failed  *rehearse.Case // in place of the inputs
}

// TrialFile is a file that a trial may take records from.
type TrialFile = format.Stream

// LocalTrialFiles lists the data files at a local path.
func LocalTrialFiles(path string) (streams []TrialFile, _ error) {
	files, err := format.LocalFiles(path)
	for _, f := range files {
		streams = append(streams, TrialFile{Path: f.Path, NameAt: f.NameAt, Open: func() (io.ReadCloser, error) { return os.Open(f.Path) }})
	}
	return streams, err
}

// Trial takes the first records of each of a job's inputs, given the files of each of its
// paths. With no paths, it takes the job's own sample.
func (m Machine) Trial(ctx context.Context, spec Spec, byPath [][]TrialFile, records int) (*Trial, error) {
	t := &Trial{planner: m.planner(spec)}
	if spec.RunsCommands() {
		return nil, fault.Errorf(fault.Invalid, "commands have no steps to show; to try them on a few lines, pipe those into 'shoal run %s - …'", spec.Job)
	}
	described, err := t.planner.describe(ctx)
	if err != nil {
		return nil, err
	}
	if len(byPath) == 0 {
		if len(described.Sample) == 0 {
			return nil, fault.Errorf(fault.Invalid, "%s carries no sample; name an input", spec.Job)
		}
		byPath, records, t.expect = format.Samples(described.Sample), math.MaxInt, described.Expect
	}
	files, err := inputs(described.Plan, byPath)
	if err == nil {
		t.inputs, err = format.FirstRecords(files, described.Plan.Formats, records)
	}
	return t, err
}

// ReadTrial reads the evidence of a failed job.
func ReadTrial(evidence io.Reader) (*Trial, error) {
	t := &Trial{failed: new(rehearse.Case)}
	return t, json.NewDecoder(evidence).Decode(t.failed)
}

// Job returns the name of the job's file, and whether it is a script.
func (t *Trial) Job() (name string, script bool) {
	code := t.code()
	return code.Name, code.Builds[plan.Script] != ""
}

func (t *Trial) code() plan.Code {
	if t.failed != nil {
		return t.failed.Code
	}
	return t.planner.spec.code()
}

// Replace gives the trial of a failed job another script or side file.
func (t *Trial) Replace(spec Spec, paths Paths) error {
	if spec.Job != "" {
		t.failed.Code.Name = spec.Job
	}
	if t.failed.Code.Files == nil {
		t.failed.Code.Files = map[string]plan.Hash{}
	}
	maps.Copy(t.failed.Code.Files, spec.Files)
	return readSideFiles(t.failed, spec.code(), paths.locator())
}

func readSideFiles(c *rehearse.Case, code plan.Code, locate sandbox.Locate) error {
	for name, hash := range sideFiles(code) {
		path, err := locate(context.Background(), hash)
		if err == nil {
			c.Files[name], err = os.ReadFile(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// cut returns the trial's case, with each input cut at the given shares of its bytes.
func (t *Trial) cut(shares ...float64) *rehearse.Case {
	c := &rehearse.Case{Code: t.code(), Files: map[string][]byte{}, Shape: plan.Shape{Reducers: t.planner.spec.Reducers}}
	for _, input := range t.inputs {
		splits := input.Cut(shares...)
		c.Splits, c.Shape.Inputs = append(c.Splits, splits...), append(c.Shape.Inputs, plan.Input{Splits: len(splits)})
	}
	return c
}

// whole returns the trial's case with all that the job may ask for.
func (t *Trial) whole() (c *rehearse.Case, err error) {
	if c = t.failed; c == nil {
		c = t.cut()
		err = readSideFiles(c, c.Code, t.planner.locate)
	}
	return c, cmp.Or(err, format.AddTexts(c.Files))
}

// Console is where a script is debugged.
type Console = star.Console

// Debug steps through a script, in this process.
func (t *Trial) Debug(ctx context.Context, console Console) error {
	c, err := t.whole()
	if err != nil {
		return err
	}
	return star.Debug(ctx, c, console)
}

// Save writes the trial to a file, for CaseVariable. module starts the names of the job's own files.
func (t *Trial) Save(path, module string) error {
	c, err := t.whole()
	if err != nil {
		return err
	}
	c.Code.Module = module
	encoded, _ := json.Marshal(c) // it has nothing that cannot be
	return os.WriteFile(path, encoded, 0o600)
}
