package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A workload is a job on an input. Every engine must give it the same output.
type workload struct {
	name       string
	job        string // as every engine's driver calls it
	input      *input
	source     string // a file in testdata that Shoal runs instead of its built-in
	param      param
	partitions int  // of Spark's shuffle
	sorts      bool // the output must be the input's lines, in byte order
	ranks      bool // the output is nodes and ranks, which need only be close
}

// A param is the one that a job may take. Rivals get only its value.
type param struct{ name, value string }

// A product is software that --engines can choose.
type product struct {
	name    string
	install func(context.Context, *bench) error
	version func(context.Context, *bench) (string, error)
}

// An engine is a product in one setting.
type engine struct {
	name    string
	product *product
	apis    []api
}

// An api is one way to give an engine a job. An engine's only one needs no name.
type api struct {
	name string
	run  runner
}

// A runner makes all the runs of a series.
type runner func(context.Context, *series) error

// A benchCase holds one Shoal engine to targets on one workload.
type benchCase struct {
	name     string
	workload *workload
	subject  *engine
	targets  []target
}

// A task is one measurement, shared by all the cases that need it.
type task struct {
	engine   *engine
	workload *workload
}

// A plan is the cases and products that the user chose.
type plan struct {
	cases  []benchCase
	chosen []string
}

func newPlan(only *regexp.Regexp, chosen []string) (plan, error) {
	p := plan{chosen: chosen}
	for _, name := range chosen {
		if !slices.Contains(productNames(), name) {
			return p, fmt.Errorf("unknown engine %q: choose from %s", name, strings.Join(productNames(), ", "))
		}
	}
	for _, c := range cases {
		if only.MatchString(c.name) {
			p.cases = append(p.cases, c)
		}
	}
	if len(p.tasks()) == 0 {
		return p, errors.New("--only and --engines leave nothing to run")
	}
	return p, nil
}

// tasks lists each measurement once, in the order of the cases.
func (p plan) tasks() []task {
	var tasks []task
	add := func(t task) {
		if t.engine != nil && slices.Contains(p.chosen, t.engine.product.name) && !slices.Contains(tasks, t) {
			tasks = append(tasks, t)
		}
	}
	for _, c := range p.cases {
		add(task{c.subject, c.workload})
		for _, goal := range c.targets {
			add(task{goal.rival(), c.workload})
		}
	}
	return tasks
}

// products lists those that some task runs, so that no other is installed.
func (p plan) products() []*product {
	var used []*product
	for _, t := range p.tasks() {
		if !slices.Contains(used, t.engine.product) {
			used = append(used, t.engine.product)
		}
	}
	return used
}

func productNames() []string {
	return collect(products, func(p *product) string { return p.name })
}

func caseNames() []string {
	return collect(cases, func(c benchCase) string { return c.name })
}

func collect[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
