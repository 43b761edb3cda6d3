package mr

import (
	"fmt"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Program is a compiled job, as the engine runs it. Job authors need not use it.
type Program struct {
	Plan plan.Plan
	runs []func(*task) error
}

// Compile plans a job for input of the given shape.
func Compile(job func(*Plan), code plan.Code, shape plan.Shape) (*Program, error) {
	p := &Plan{graph: plan.Plan{Version: plan.Version, Code: code, Shape: shape}}
	job(p)
	p.Fail(p.graph.Validate())
	if p.err != nil {
		return nil, p.err
	}
	return &Program{p.graph, p.runs}, nil
}

// Run runs one task. A panic in the job's code is its error.
func (p *Program) Run(t *kernel.Task) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = t.Watch.Blame(fmt.Errorf("the job panicked: %v", cause))
		}
	}()
	return p.runs[t.Stage](&task{Task: t})
}
