package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/build"
	"github.com/shoalmr/shoal/jobs/builtin"
	"github.com/shoalmr/shoal/jobs/plan"
	"github.com/shoalmr/shoal/node"
	"github.com/shoalmr/shoal/node/home"
)

const scriptExtension, goExtension = ".star", ".go"

// jobRequest is a job as run, try and debug are given it.
type jobRequest struct {
	*app
	spec jobs.Spec
	code jobs.Paths

	params    []string
	sideFiles []sideFile
	runtime   string
	timeout   *home.Duration
	memory    int64

	ownFiles  []string      // the job and its side files, which no output may replace
	source    *build.Source // of a Go job
	download  string        // a folder for side files that are fetched or packed
	scratched int
}

// jobFlags adds the flags that say what a job is.
func (r *jobRequest) jobFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVarP(&r.params, "param", "p", nil, "a parameter of the job, as `NAME=VALUE`")
	flags.Func("file", "a side `file` that the job reads by its name, local or shoal:/path; for exec also a folder", func(path string) error {
		r.sideFiles = append(r.sideFiles, sideFile{path: path})
		return nil
	})
	flags.StringVar(&r.spec.Format, "format", "", "the input's `format`: lines, csv, tsv, jsonl, file or fixed:N (default: the job's, or lines)")
	flags.StringVar(&r.spec.OutputFormat, "output-format", "", "the output's `format`: lines, csv, tsv or jsonl (default: the job's, or lines)")
	flags.Var(seedFlag{&r.spec.Seed}, "seed", "the number that the job's random numbers follow from")
	flags.Var(countFlag{&r.spec.Reducers, 1, plan.MaxPartitions}, "reducers", "parts in the output (default: by the input's size)")
	command.ValidArgsFunction = func(_ *cobra.Command, args []string, start string) (names []string, _ cobra.ShellCompDirective) {
		for _, job := range builtin.Jobs {
			if len(args) == 0 && start != "" && strings.HasPrefix(job.Name, start) {
				names = append(names, job.Name)
			}
		}
		return names, cobra.ShellCompDirectiveDefault
	}
}

// sandboxFlags adds those that say how its code is run.
func (r *jobRequest) sandboxFlags(command *cobra.Command, timeout string) {
	command.Flags().StringVar(&r.runtime, "runtime", "", "run a Go job only as `native` code, or only as wasm (default: native where that is safe)")
	command.Flags().Var(durationFlag(&r.timeout), "task-timeout", "how long a task may take over one record (default "+timeout+")")
	memoryFlag(command, &r.memory, "memory for a local run")
}

func (r *jobRequest) parseFlags() error {
	r.spec.Params, r.code = map[string]string{}, jobs.Paths{}
	for _, param := range r.params {
		name, value, ok := strings.Cut(param, "=")
		if _, twice := r.spec.Params[name]; !ok || name == "" {
			return usagef("-p takes NAME=VALUE, not %q", param)
		} else if twice {
			return usagef("the parameter %s is given twice", name)
		}
		r.spec.Params[name] = value
	}
	if _, err := plan.ParseFormat(r.spec.Format); err != nil {
		return usagef("--format: %v", err)
	} else if _, err := plan.ParseFormat(r.spec.OutputFormat); err != nil {
		return usagef("--output-format: %v", err)
	} else if !slices.Contains([]string{"", "native", "wasm"}, r.runtime) {
		return usagef("--runtime is native or wasm")
	}
	if r.timeout != nil {
		if r.spec.TimeoutSeconds = time.Duration(*r.timeout).Seconds(); *r.timeout == 0 {
			return usagef("--task-timeout must be more than 0; for no limit, give a long one such as 365d")
		}
	}
	return nil
}

func isBuiltin(job string) bool {
	return slices.ContainsFunc(builtin.Jobs, func(b builtin.Job) bool { return b.Name == job })
}

// findJob tells what kind of job an argument names.
func (r *jobRequest) findJob(job string) (err error) {
	r.spec.Job = job
	extension := filepath.Ext(job)
	info, missing := os.Stat(job)
	switch {
	case isBuiltin(job):
	case inCluster(job):
		return usagef("the job comes first, and is a built-in or a file on this machine; %s is in the cluster", job)
	case missing != nil && extension != scriptExtension && extension != goExtension:
	case errors.Is(missing, fs.ErrNotExist):
		return fmt.Errorf("%s does not exist; check the name, or start a job with 'shoal new %[1]s'", job)
	case missing != nil:
		return disk.Unreadable(job, missing)
	case extension == scriptExtension:
		r.spec.Job, r.spec.Builds = filepath.Base(job), map[plan.Target]plan.Hash{}
		r.spec.Builds[plan.Script], err = r.code.Add(job)
	case extension == goExtension || info.IsDir():
		if r.source, err = build.Open(job); err == nil {
			r.spec.Job, r.spec.Module = r.source.Name(), r.source.Module()
		}
	}
	if r.source != nil || r.spec.Builds != nil {
		r.ownFiles = append(r.ownFiles, job)
	}
	if err == nil && r.runtime != "" && r.source == nil {
		return usagef("--runtime is for Go jobs")
	}
	return err
}

func (r *jobRequest) machine() jobs.Machine {
	peer, _ := r.home() // without one, commands are told of none
	return jobs.Machine{Code: r.code, Scratch: tempFolder, Home: string(peer), Slots: node.DefaultSlots(), Memory: cmp.Or(r.memory, node.DefaultMemory()), Log: func(line string) {
		fmt.Fprintln(os.Stderr, printable(strings.ReplaceAll(line, "\t", " ")))
	}}
}
