package jobs

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/rehearse"
)

// shownRecords is how many of a step's records a report has.
const shownRecords = 5

// Report is what a trial has shown.
type Report struct {
	Steps    []Step           `json:"steps"`
	Counters map[string]int64 `json:"counters"`
	Result   string           `json:"result"` // as it would be printed
	Warnings []string         `json:"warnings"`
	// Checked is set if the job says what it expects, and Mismatch then says where the result differs.
	Checked  bool   `json:"checked"`
	Mismatch string `json:"mismatch"`
}

// Step is what one step of a job gave.
type Step struct {
	Stage   int      `json:"stage"`
	Seconds float64  `json:"seconds"` // of its whole stage
	Name    string   `json:"name"`
	Records int      `json:"records"`
	First   []string `json:"first"`
}

// Try runs the trial in the job's sandbox. If that fails, the report says how far it got.
func (t *Trial) Try(ctx context.Context) (Report, error) {
	// Two uneven splits make a combiner's work meet its own, as it does in a real run.
	c := t.cut(1.0 / 3)
	program, err := t.planner.compile(ctx, c.Shape)
	if err != nil {
		return Report{}, err
	}
	defer program.Close()
	timeout := t.planner.spec.limits().Timeout
	result, err := rehearse.Run(ctx, program, c, rehearse.Options{Tracing: true, Log: t.planner.log, Timeout: timeout})
	report := Report{Steps: []Step{}, Counters: result.Counters, Result: text(result), Warnings: []string{}}
	for i, stage := range result.Stages {
		for _, step := range stage.Steps {
			report.Steps = append(report.Steps, Step{i, stage.Took.Seconds(), step.Name, step.Records, step.First[:min(len(step.First), shownRecords)]})
		}
	}
	if err != nil {
		return report, err
	}
	if report.Checked = t.expect != nil; report.Checked {
		report.Mismatch = difference(report.Result, *t.expect, "expected")
	}
	if s := t.planner.spec; report.Mismatch != "" && (len(s.Params) > 0 || s.Seed != 0 || s.Format != "" || s.OutputFormat != "" || s.Reducers > 1) {
		report.Warnings = append(report.Warnings, "with these flags the result is not what the job expects: "+report.Mismatch)
		report.Checked, report.Mismatch = false, ""
	}
	if result.Combined {
		run := func(c *rehearse.Case, uncombined bool) (string, error) {
			result, err := rehearse.Run(ctx, program, c, rehearse.Options{Uncombined: uncombined, Timeout: timeout})
			return text(result), err
		}
		if warning := t.checkCombiner(run); warning != "" && ctx.Err() == nil {
			report.Warnings = append(report.Warnings, warning)
		}
	}
	return report, context.Cause(ctx)
}

func text(result rehearse.Result) string {
	var text strings.Builder
	_ = result.Print(&text) // a builder does not fail
	return text.String()
}

// checkCombiner compares runs without the combiner and with it, on the input cut in several ways.
func (t *Trial) checkCombiner(run func(c *rehearse.Case, uncombined bool) (string, error)) (warning string) {
	const advice = "A combiner may run any number of times, on any share of a key's values"
	plain, err := run(t.cut(1.0/3), true)
	if err != nil {
		return fmt.Sprintf("without its combiner the job fails: %v. %s", err, advice)
	}
	if again, _ := run(t.cut(1.0/3), true); difference(again, plain, "") != "" {
		return "two runs of the job give different results, so its combiner cannot be checked"
	}
	for _, share := range []float64{1.0 / 3, 1, 2.0 / 3, 1.0 / 2, 0} {
		combined, err := run(t.cut(share), false)
		if err != nil {
			return fmt.Sprintf("with its input cut elsewhere the job fails: %v. %s", err, advice)
		} else if differs := difference(combined, plain, "without the combiner"); differs != "" {
			return fmt.Sprintf("the combiner changes the answer: %s. %s", differs, advice)
		}
	}
	return ""
}

// difference returns "" if two results have the same lines. Empty lines, the kind of white space
// between fields, and a fraction's digits past the twelfth do not count.
func difference(got, wanted, whence string) string {
	lines := func(text string) []string {
		return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
	}
	a, b := lines(got), lines(wanted)
	for i := range max(len(a), len(b)) {
		switch {
		case i == len(a):
			return fmt.Sprintf("the result ends before line %d, which is %s %s", i+1, kernel.Quote(strings.TrimSpace(b[i])), whence)
		case i == len(b):
			return fmt.Sprintf("line %d is %s, and there is none %s", i+1, kernel.Quote(a[i]), whence)
		case !slices.EqualFunc(fields(a[i]), fields(b[i]), sameField):
			return fmt.Sprintf("line %d is %s, and %s %s", i+1, kernel.Quote(a[i]), kernel.Quote(strings.TrimSpace(b[i])), whence)
		}
	}
	return ""
}

var fieldPattern = regexp.MustCompile(`-?\d+\.\d+(?:e[-+]?\d+)?|-?\d+|[^\s\d-]+|-`)

func fields(line string) []string { return fieldPattern.FindAllString(line, -1) }

func sameField(a, b string) bool {
	if a == b || !strings.Contains(a+b, ".") {
		return a == b
	}
	x, errA := strconv.ParseFloat(a, 64)
	y, errB := strconv.ParseFloat(b, 64)
	return errA == nil && errB == nil && math.Abs(x-y) <= 1e-12*math.Abs(y)
}
