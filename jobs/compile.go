package jobs

import (
	"reflect"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/wire"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/plan"
)

// maxSplits is about what fits in a submission.
const maxSplits = 500_000

// Compiler plans a job for input of a given shape.
type Compiler func(plan.Code, plan.Shape) (*mr.Program, error)

func (c Compiler) compile(code plan.Code, shape plan.Shape) (*mr.Program, error) {
	program, err := c(code, shape)
	if err != nil {
		return nil, fault.Errorf(fault.Invalid, "%v", err)
	}
	return program, nil
}

func (s Spec) compile(c Compiler, splits []format.Split) (*mr.Program, error) {
	shape := plan.Shape{Splits: len(splits), Reducers: s.Reducers}
	for _, split := range splits {
		shape.Bytes += split.PlainSize()
	}
	return c.compile(plan.Code{Builtin: s.Job, Params: s.Params}, shape)
}

// recompile builds the program of a plan that another peer made, and refuses
// the plan if this peer would have made another.
func (s *Service) recompile(p plan.Plan) (*mr.Program, error) {
	if err := wire.CheckVersion("the job's plan", p.Version, plan.Version); err != nil {
		return nil, fault.Errorf(fault.Invalid, "%v", err)
	}
	if p.Shape.Splits < 0 || p.Shape.Splits > maxSplits {
		return nil, fault.Errorf(fault.Invalid, "a job may read up to %d blocks, and this one has %d", maxSplits, p.Shape.Splits)
	}
	program, err := s.compiler.compile(p.Code, p.Shape)
	if err == nil && !reflect.DeepEqual(program.Plan.Stages, p.Stages) {
		err = fault.Errorf(fault.Invalid, "peers plan this job differently; use the same release of shoal everywhere")
	}
	return program, err
}
