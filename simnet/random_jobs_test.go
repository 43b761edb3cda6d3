package simnet_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/jobs"
)

// TestRandomJobs submits jobs on random peers through a storm of faults, and then compares
// each job's output with that of a sequential run.
func TestRandomJobs(t *testing.T) {
	eachSeed(t, func(h *history) {
		s := &jobStorm{history: h, workshop: newWorkshop(h.Cluster), specs: map[string]jobs.Spec{}, inputs: map[string]string{}}
		s.run()
	})
}

type jobStorm struct {
	*history
	workshop *workshop
	specs    map[string]jobs.Spec // by output
	inputs   map[string]string    // by path
}

func (s *jobStorm) run() {
	for range 1 + s.Random.IntN(7) {
		s.grow()
	}
	lines := 1 + s.Random.IntN(300)
	options := blocks.Options{BlockSize: lineBytes * (3 + s.Random.IntN(60))}
	for path, text := range map[string]string{"/a": numbered(lines), "/b": numbered(lines + 7)} { // which share blocks
		s.inputs[path] = text
		s.putWith(s.Running()[0], path, text, options)
	}
	s.submit()
	s.users.Wait()
	for range stepsPerStorm {
		switch s.Random.IntN(8) {
		case 0:
			s.submit()
		case 1, 2, 3:
			s.fault()
		}
		time.Sleep(time.Duration(s.Random.ExpFloat64() * float64(pick(s.Random, []time.Duration{10 * time.Millisecond, 2 * time.Second}))))
	}
	s.heal()
	s.users.Wait()
	s.verify()
	s.leavesNothing(5*time.Minute + 2*aSweep) // a submission that failed leaves holds for a while
}

func (s *jobStorm) submit() {
	running := s.Running()
	if len(running) == 0 {
		return
	}
	p, name := pick(s.Random, running), pick(s.Random, []string{"count", "count", "scatter", "scatter", "scatter", "sort", "grep", "wordcount"})
	spec := jobs.Spec{
		Job: name, Inputs: []string{pick(s.Random, []string{"/a", "/b"})}, Output: fmt.Sprint("/out", len(s.specs)),
		Reducers: pick(s.Random, []int{0, 3, 3, 10}), Copies: pick(s.Random, []int{0, 0, 1}), NoCache: s.Random.IntN(5) == 0,
	}
	switch name {
	case "count", "scatter":
		spec.Params = map[string]string{"each": pick(s.Random, []string{"10ms", "200ms"}), "rounds": pick(s.Random, []string{"1", "2", "5"})}
	case "grep":
		spec.Params = map[string]string{"pattern": pick(s.Random, []string{"a1", "b0"})}
	}
	s.specs[spec.Output] = spec
	s.busy[p].Add(1)
	service := p.Jobs
	s.users.Go(func() {
		defer s.busy[p].Add(-1)
		status, err := service.Submit(background, spec)
		s.logf("%s submits %s %v %v to %s as %s: %v", p, spec.Job, spec.Params, spec.Inputs, spec.Output, status.ID, err)
	})
}

// verify allows a job to fail only for want of a disk, and an output to have a rival
// only if it is not deterministic.
func (s *jobStorm) verify() {
	s.heal() // a job may have set off a power cut
	time.Sleep(noticing)
	p := pick(s.Random, s.Running())
	all, err := p.Jobs.List(background)
	require.NoError(s.T, err)
	require.NotEmpty(s.T, all)
	done := map[string]bool{}
	for _, status := range all {
		spec := s.specs[status.Output]
		if status = s.workshop.end(p, status.ID); status.State == jobs.Failed && s.badDisks > 0 {
			s.logf("%s failed: %s", status.Output, status.Error)
			require.Regexp(s.T, "has room for|could store a block", status.Error)
			continue
		}
		s.workshop.done(p, status.ID, spec, s.inputs[spec.Inputs[0]])
		done[spec.Output] = true
	}
	for _, folder := range s.workshop.topLevel(p)[len(s.inputs):] {
		output, _, conflict := strings.Cut(folder, ".conflict-")
		spec := s.specs[output]
		require.True(s.T, done[output] && (!conflict || spec.Job == "scatter"), folder)
		s.workshop.wrote(p, folder, spec, s.inputs[spec.Inputs[0]])
	}
}
