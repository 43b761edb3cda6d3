package jobs

import (
	"github.com/shoalmr/shoal/jobs/internal/command"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/sandbox"
	"github.com/shoalmr/shoal/jobs/plan"
	"github.com/shoalmr/shoal/jobs/streaming"
)

// The counters of a job that runs commands, beside those that they set.
const (
	InputCounter     = command.InputCounter
	MapOutputCounter = command.MapOutputCounter
	OutputCounter    = command.OutputCounter
)

// commandJob returns the commands of a job. One that runs none has an empty set, which asks for nothing.
func commandJob(code plan.Code) (*command.Job, error) {
	switch {
	case !code.RunsCommands():
		return new(command.Job), nil
	case code.Name == plan.Exec:
		return command.Exec(code)
	default:
		return streaming.Job(code)
	}
}

func compileCommands(host command.Host, code plan.Code, shape plan.Shape, locate sandbox.Locate) (*kernel.Program, error) {
	job, err := commandJob(code)
	if err != nil {
		return nil, err
	}
	return host.Compile(job, code, shape, locate)
}

// Warnings lists what is allowed in a job's parameters, but most likely a mistake.
func (s Spec) Warnings() []string {
	if job, err := commandJob(s.code()); err == nil {
		return job.Warnings
	}
	return nil
}
