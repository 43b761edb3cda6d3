package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A trial is what one run showed.
type trial struct {
	engine   string
	elapsed  time.Duration // zero if no job ran
	first    time.Duration // of the job before it on new peers, if there was one
	memory   uint64        // resident bytes; zero if not measured
	warmUp   bool          // the first of a session: its output counts, its time does not
	output   digest
	readings []reading // of a gauged run, which checks its own output
}

func (t trial) String() string {
	var facts []string
	if t.elapsed > 0 {
		facts = append(facts, formatTime(t.elapsed))
	}
	if t.output.lines > 0 {
		facts = append(facts, t.output.String())
	}
	if t.first > 0 {
		facts = append(facts, "after a first job of "+formatTime(t.first))
	}
	facts = append(facts, collect(t.readings, reading.String)...)
	if t.memory > 0 {
		facts = append(facts, formatMemory(t.memory))
	}
	if t.warmUp {
		facts = append(facts, "warm-up")
	}
	return strings.Join(facts, "; ")
}

// A result is a task's trials through all APIs. Without an error, some are timed.
type result struct {
	trials []trial
	source content // of the input, if the workload sorts
	err    error
}

// usable is false for a task that failed, and for the nil result of one not chosen.
func (r *result) usable() bool { return r != nil && r.err == nil }

// timed returns the trials that count, fastest first.
func (r *result) timed() []trial {
	timed := slices.DeleteFunc(slices.Clone(r.trials), func(t trial) bool { return t.warmUp })
	slices.SortFunc(timed, func(a, b trial) int { return cmp.Compare(a.elapsed, b.elapsed) })
	return timed
}

func (r *result) best() trial { return r.timed()[0] }

func (r *result) median() time.Duration {
	return r.medianOf(func(t trial) time.Duration { return t.elapsed })
}

func (r *result) medianOf(field func(trial) time.Duration) time.Duration {
	return median(collect(r.timed(), field))
}

func median[T time.Duration | float64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (r *result) memoryRange() (least, most uint64) {
	sizes := collect(r.trials, func(t trial) uint64 { return t.memory })
	return slices.Min(sizes), slices.Max(sizes)
}

// results holds the tasks that were run.
type results map[task]*result

// problems joins every failure and disagreement among tasks.
func (found results) problems(tasks []task) error {
	var problems []error
	compared := map[*workload]bool{}
	for _, t := range tasks {
		problems = append(problems, found[t].err)
		if !compared[t.workload] {
			compared[t.workload] = true
			problems = append(problems, found.disagreement(t.workload))
		}
	}
	return errors.Join(problems...)
}

// disagreement says who gave what, unless all runs of a workload agree.
func (found results) disagreement(w *workload) error {
	witnesses := map[digest][]string{}
	for t, r := range found {
		if t.workload != w {
			continue
		}
		for _, run := range r.trials {
			output := run.output
			if w.sorts {
				expected := digest{content: r.source}
				witnesses[expected] = append(witnesses[expected], "the input")
			} else {
				output.unsorted = false
			}
			witnesses[output] = append(witnesses[output], run.engine)
		}
	}
	if len(witnesses) <= 1 {
		return nil
	}
	var accounts []string
	for output, names := range witnesses {
		order := ""
		if output.unsorted {
			order = ", out of order"
		}
		slices.Sort(names)
		accounts = append(accounts, fmt.Sprintf("%s: %s%s", strings.Join(slices.Compact(names), "; "), output.content, order))
	}
	slices.Sort(accounts)
	return fmt.Errorf("outputs of %s differ:\n\t%s", w.name, strings.Join(accounts, "\n\t"))
}
