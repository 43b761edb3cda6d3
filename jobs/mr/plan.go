package mr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Plan collects a job's steps.
type Plan struct {
	program kernel.Program
	runs    []func(*task) // one for each stage
	format  plan.Format   // of records, where the job does not say
	formats map[int]plan.Format
	untyped map[int]bool    // inputs that are read in whatever format
	asked   map[string]bool // parameters, while it is planned
	steps   uint64

	sides    sideCache
	readFile func(name string) ([]byte, error)
	mu       sync.Mutex
	files    map[string]string
}

// Fail refuses the job or, within a step, fails the task. It does not return.
func (p *Plan) Fail(err error) { fail(err) }

// Use is something beside its records that a deterministic job depends on.
type Use = plan.Use

// The uses.
const (
	UsesFileNames = plan.FileNames // [Task.FileName] and [Plan.Files]
	UsesRandom    = plan.Random    // [Task.Rand]
)

// Deterministic promises that the steps give the same output whenever they get the same
// input, which lets later jobs reuse their results. It must list what else they use.
func (p *Plan) Deterministic(uses ...Use) {
	p.program.Plan.Deterministic = true
	for _, use := range uses {
		p.program.Plan.Uses |= use
	}
}

// Sample gives "shoal try" a text for each of the job's inputs.
func (p *Plan) Sample(inputs ...string) { p.program.Sample = inputs }

// Expect gives "shoal try" the result that the sample must have.
func (p *Plan) Expect(result string) { p.program.Expect = &result }

func (p *Plan) shape() plan.Shape { return p.program.Plan.Shape }

// add ends a flow's stage with the given code.
func (p *Plan) add(f flow, run func(*task)) (index int) {
	graph := &p.program.Plan
	if index = len(p.runs); index == plan.MaxStages {
		fail(fmt.Errorf("a job may have up to %d stages; run a long loop as several jobs", plan.MaxStages))
	}
	var places []string
	for _, s := range f.steps {
		if s.counts < 0 {
			s.counts = index
		}
		if s.place != "" && !slices.Contains(places, s.place) {
			places = append(places, s.place)
		}
	}
	p.program.Places = append(p.program.Places, strings.Join(places, " or "))
	graph.Stages, p.runs = append(graph.Stages, f.stage), append(p.runs, run)
	return index
}

// Program is a compiled job, as the engine runs it. Job authors need not use it.
type Program = kernel.Program

// Compile plans a job for input of the given shape, and gets its side files from readFile.
// Inputs that the shape lacks are empty. Job authors need not use it.
func Compile(job func(*Plan), code plan.Code, shape plan.Shape, readFile func(name string) ([]byte, error)) (_ *Program, err error) {
	defer rescue(&err, code.Module)
	p := &Plan{formats: map[int]plan.Format{}, untyped: map[int]bool{}, asked: map[string]bool{}, readFile: readFile, files: map[string]string{}, sides: sideCache{tables: map[int]anyTable{}}}
	p.program.Plan = plan.Plan{Version: plan.Version, Code: code, Shape: plan.Shape{Inputs: slices.Clone(shape.Inputs), Reducers: shape.Reducers}}
	p.program.Run, p.program.Close = p.run, func() {}
	if p.format, err = plan.ParseFormat(code.Format); err != nil {
		return nil, err
	}
	job(p)
	if err := p.finish(); err != nil {
		return nil, err
	}
	return &p.program, nil
}

func (p *Plan) finish() error {
	graph := &p.program.Plan
	claimed := false // --format is meant for the inputs that are of its kind anyway
	for i, format := range p.formats {
		claimed = claimed || !p.untyped[i] && format.Kind == p.format.Kind
	}
	for i := range len(p.formats) {
		format, read := p.formats[i]
		if claimed && p.untyped[i] {
			format = plan.Format{}
		}
		if !read {
			return fmt.Errorf("the job does not read input %d; number its inputs from 0, without gaps", i)
		}
		graph.Formats = append(graph.Formats, format)
	}
	if err := cmp.Or(graph.Validate(), p.checkParams()); err != nil {
		return err
	}
	if graph.Code.Format != "" && !slices.Contains(graph.Formats, p.format) {
		return fmt.Errorf("the job reads its input as %s, and cannot take --format %s", graph.Formats[0].Kind, graph.Code.Format)
	}
	read := map[int]bool{}
	for _, s := range graph.Stages {
		for _, need := range s.Needs() {
			read[need] = true
		}
	}
	for i, s := range graph.Stages {
		if s.Writes == plan.Shuffle && !read[i] {
			return errors.New("the result of one of the job's steps is never used; write it, or take the step out")
		}
	}
	return nil
}

func (p *Plan) run(running *kernel.Task) (err error) {
	t := &task{Task: running, plan: p}
	defer t.explain(&err)
	defer rescue(&err, p.program.Plan.Code.Module)
	p.runs[t.Stage](t)
	t.check()
	return nil
}
