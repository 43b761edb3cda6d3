package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/wire"
	"github.com/shoalmr/shoal/jobs/internal/command"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/sandbox"
	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/plan"
)

// A job's own code may take as long to plan as a task may over a record, within these
// bounds. The least allows for compiling WebAssembly.
const leastPlanning, mostPlanning = 5 * time.Second, 2 * time.Minute

// Compiler plans a built-in job for input of a given shape.
type Compiler func(plan.Code, plan.Shape) (*mr.Program, error)

// planner plans one job, in whatever language.
type planner struct {
	spec     Spec
	builtins Compiler
	host     *sandbox.Host
	commands command.Host
	locate   sandbox.Locate
	log      func(string) // for what the job prints as it is planned
}

func (p planner) compile(ctx context.Context, shape plan.Shape) (program *mr.Program, err error) {
	if code := p.spec.code(); code.RunsCommands() {
		program, err = compileCommands(p.commands, code, shape, p.locate)
	} else if code.Builtin() {
		program, err = p.builtins(code, shape)
	} else {
		patience := min(max(p.spec.limits().Timeout, leastPlanning), mostPlanning)
		if code.Builds[plan.Wasm] != "" && code.Builds[sandbox.Platform()] == "" {
			patience = mostPlanning
		}
		ctx, stop := context.WithTimeoutCause(ctx, patience, &kernel.Fault{Message: fmt.Sprintf("the job has not described its steps within %s; look for an endless loop", patience)})
		defer stop()
		program, err = p.host.Compile(ctx, code, shape, p.locate, p.log)
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		return nil, fault.Errorf(fault.Invalid, "%v", err)
	}
	return program, err
}

// describe plans the job for no input, which shows what it reads and whether it is sound.
func (p planner) describe(ctx context.Context) (*mr.Program, error) {
	if err := p.spec.check(); err != nil {
		return nil, err
	}
	p.log = nil // it will print that again
	program, err := p.compile(ctx, plan.Shape{Reducers: p.spec.Reducers})
	if err == nil {
		program.Close()
	}
	return program, err
}

// inputs gives each of a job's inputs one of the paths' items, and the last all that are left.
func inputs[T any](described plan.Plan, byPath [][]T) ([][]T, error) {
	n := len(described.Formats)
	if len(byPath) < n {
		return nil, fault.Errorf(fault.Invalid, "%s reads %d inputs, and is given %d", described.Code.Name, n, len(byPath))
	}
	all := append([][]T{}, byPath[:n-1]...)
	return append(all, slices.Concat(byPath[n-1:]...)), nil
}

// plan divides the files of each of the job's paths, and plans it for them. The caller must close the program.
func (p planner) plan(ctx context.Context, described plan.Plan, byPath [][]format.File, divider format.Divider) (*mr.Program, []format.Split, error) {
	files, err := inputs(described, byPath)
	if err != nil {
		return nil, nil, err
	}
	var all []format.Split
	shape := plan.Shape{Reducers: p.spec.Reducers}
	commands, _ := commandJob(p.spec.code()) // it has been described
	divider.Division = commands.Division
	divider.PerTask = cmp.Or(p.spec.RecordsPerTask, divider.PerTask)
	for i, files := range files {
		if commands.Admit != nil {
			if files, err = commands.Admit(files); err != nil {
				return nil, nil, err
			}
		}
		splits, err := divider.Divide(files, described.Formats[i])
		if err != nil {
			return nil, nil, err
		}
		input := plan.Input{Splits: len(splits)}
		for _, split := range splits {
			input.Bytes += split.PlainSize()
		}
		all, shape.Inputs = append(all, splits...), append(shape.Inputs, input)
	}
	program, err := p.compile(ctx, shape)
	if err == nil && !slices.Equal(program.Plan.Formats, described.Formats) {
		program.Close()
		return nil, nil, fault.Errorf(fault.Invalid, "%s reads other inputs each time it starts", p.spec.Job)
	}
	return program, all, err
}

// load returns the program of a plan that another peer made, and refuses the plan if
// this peer would have made another. Users' code is checked for that when it first runs.
func (s *Service) load(p plan.Plan, code shipped) (*mr.Program, error) {
	if err := wire.CheckVersion("the job's plan", p.Version, plan.Version); err != nil {
		return nil, fault.Errorf(fault.Invalid, "%v", err)
	}
	if slices.ContainsFunc(p.Shape.Inputs, func(i plan.Input) bool { return i.Splits < 0 || i.Splits > format.MaxSplits }) || p.Shape.Total().Splits > format.MaxSplits {
		return nil, format.ErrTooManySplits
	}
	if err := code.check(p.Code); err != nil {
		return nil, fault.Errorf(fault.Invalid, "%v", err)
	} else if !p.Code.Builtin() {
		if err := p.Validate(); err != nil {
			return nil, fault.Errorf(fault.Invalid, "%v", err)
		}
		return s.host.Load(p, s.locator(code)), nil
	}
	compile := s.compiler
	if p.Code.RunsCommands() {
		compile = func(c plan.Code, shape plan.Shape) (*mr.Program, error) {
			return compileCommands(s.commands, c, shape, s.locator(code))
		}
	}
	program, err := compile(p.Code, p.Shape)
	if err == nil && !reflect.DeepEqual(program.Plan.Stages, p.Stages) {
		err = errors.New("peers plan this job differently; use the same release of shoal everywhere")
	}
	if err != nil {
		return nil, fault.Errorf(fault.Invalid, "%v", err)
	}
	return program, nil
}
