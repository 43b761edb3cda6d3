package jobs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/plan"
)

// State is where a job is in its life.
type State string

// The states of a job.
const (
	Running   State = "running"
	Done      State = "done"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Status describes a job.
type Status struct {
	ID          string `json:"id"`
	State       State  `json:"state"`
	Job         string `json:"job"`
	Coordinator string `json:"coordinator"` // a peer's ID; empty for a local run
	Takeovers   int    `json:"takeovers"`
	Error       string `json:"error"`
	Waiting     string `json:"waiting"` // why a running job cannot get on
	// TaskStatus is what a command has last reported of itself.
	TaskStatus string `json:"task_status"`
	// Debuggable is set if the record that the job has failed at is kept.
	Debuggable bool `json:"debuggable"`

	Inputs []string `json:"inputs"`
	Output string   `json:"output"`
	Parts  int      `json:"parts"`
	Copies int      `json:"copies"` // that the output has, once done in a cluster

	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`

	Counters     map[string]int64 `json:"counters"`
	InputBytes   int64            `json:"input_bytes"`
	ShuffleBytes int64            `json:"shuffle_bytes"`
	Maps         Maps             `json:"maps"`
	Stages       []Stage          `json:"stages"`
	Workers      []Worker         `json:"workers"`
}

// Maps counts a job's maps, one for each block of the input.
type Maps struct {
	Total  int `json:"total"`
	Done   int `json:"done"`
	Local  int `json:"local"`  // read from the disk of the peer that ran them
	Cached int `json:"cached"` // not run, as their results were known
	Rerun  int `json:"rerun"`
}

// Stage counts the tasks of one stage.
type Stage struct {
	Name  string `json:"name"`
	Total int    `json:"total"`
	Done  int    `json:"done"`
}

// Worker counts the tasks that one peer finished.
type Worker struct {
	ID        string `json:"id"`
	Maps      int    `json:"maps"`
	LocalMaps int    `json:"local_maps"`
	Reduces   int    `json:"reduces"`
}

// shownInputs keeps the status small when a shell expands a long glob.
const shownInputs = 16

func newStatus(id string, spec Spec, p plan.Plan, splits []format.Split) Status {
	s := Status{
		ID: id, State: Running, Job: spec.Job, Inputs: spec.Inputs, Output: spec.Output, Parts: p.Parts(),
		Started: time.Now(), Counters: map[string]int64{}, Workers: []Worker{},
	}
	if len(s.Inputs) > shownInputs {
		s.Inputs = append(slices.Clone(s.Inputs[:shownInputs]), "…")
	}
	for _, split := range splits {
		s.InputBytes += split.Size()
	}
	for i, stage := range p.Stages {
		for task := 0; stage.Reads == plan.Splits && task < stage.Tasks; task++ {
			split, _ := p.SplitOf(i, task)
			s.Maps.Total += splits[split].Blocks()
		}
		s.Stages = append(s.Stages, Stage{Name: stage.Name, Total: stage.Tasks})
	}
	return s
}

// with returns the status brought up to date, sharing nothing that will change.
func (s Status) with(p coord.Progress) Status {
	s.Seconds, s.ShuffleBytes, s.Counters, s.Waiting, s.TaskStatus = s.age(), p.ShuffleBytes, p.Counters, p.Waiting, p.Said
	s.Maps, s.Stages, s.Workers = Maps{Total: s.Maps.Total, Done: p.Maps, Cached: p.Cached, Rerun: p.Rerun}, slices.Clone(s.Stages), []Worker{}
	for i, done := range p.Done {
		s.Stages[i].Done = done
	}
	for _, w := range p.Workers {
		if s.Maps.Local += w.LocalMaps; w.Worker != localWorker {
			s.Workers = append(s.Workers, Worker{w.Worker.String(), w.Maps, w.LocalMaps, w.Reduces})
		}
	}
	return s
}

// age never goes back, though the clocks of two coordinators may differ.
func (s Status) age() float64 { return max(time.Since(s.Started).Seconds(), s.Seconds) }

func (s Status) ended(err error) Status {
	switch s.Seconds, s.Waiting = s.age(), ""; {
	case err == nil:
		s.State = Done
	case errors.Is(err, context.Canceled):
		s.State = Cancelled
	default:
		s.State, s.Error = Failed, err.Error()
	}
	return s
}
