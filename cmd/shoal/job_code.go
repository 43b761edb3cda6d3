package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/build"
	"github.com/shoalmr/shoal/jobs/builtin"
	"github.com/shoalmr/shoal/jobs/plan"
	"github.com/shoalmr/shoal/node"
	"github.com/shoalmr/shoal/node/client"
	"github.com/shoalmr/shoal/node/home"
)

const scriptExtension, goExtension = ".star", ".go"

// jobRequest is a job as run, try and debug are given it.
type jobRequest struct {
	*app
	spec jobs.Spec
	code jobs.Paths

	params, sideFiles []string
	runtime           string
	timeout           *home.Duration
	memory            int64

	ownFiles []string      // the job and its side files, which no output may replace
	source   *build.Source // of a Go job
	download string        // a folder for side files from the cluster
}

// jobFlags adds the flags that say what a job is.
func (r *jobRequest) jobFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVarP(&r.params, "param", "p", nil, "a parameter of the job, as `NAME=VALUE`")
	flags.StringArrayVar(&r.sideFiles, "file", nil, "a side `file` that the job reads by its name, local or shoal:/path")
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
	r.spec.Job, r.ownFiles = job, slices.Clone(r.sideFiles)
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

func (r *jobRequest) builder() (build.Builder, error) {
	h, err := r.home()
	building := sync.OnceFunc(func() {
		if isTerminal(os.Stderr) {
			notef("building %s", r.spec.Job)
		}
	})
	return build.Builder{Dir: h.Builds(), Library: jobs.Library(), Building: building}, err
}

// buildHere builds a Go job for this machine.
func (r *jobRequest) buildHere(ctx context.Context) error {
	return r.build(ctx, []plan.Target{jobs.Platform()}, false)
}

// build builds a Go job for machines that can confine the given platforms, where "" is none.
// With others, it must also run on any machine that may join them.
func (r *jobRequest) build(ctx context.Context, platforms []plan.Target, others bool) error {
	if r.source == nil {
		return nil
	}
	targets := slices.DeleteFunc(slices.Clone(platforms), func(t plan.Target) bool { return t == "" || r.runtime == "wasm" })
	if r.runtime != "native" && (others || len(targets) == 0) {
		targets = append(targets, plan.Wasm)
	}
	if slices.Sort(targets); len(targets) == 0 {
		return errors.New("native code can be confined only on Linux with Landlock and seccomp; leave out --runtime")
	}
	builder, err := r.builder()
	if err != nil {
		return err
	}
	targets = slices.Compact(targets)
	paths := make([]string, len(targets))
	group, ctx := errgroup.WithContext(ctx)
	for i, target := range targets {
		group.Go(func() (err error) {
			paths[i], err = builder.Build(ctx, r.source, target)
			return err
		})
	}
	err, r.spec.Builds = group.Wait(), map[plan.Target]plan.Hash{}
	for i := 0; i < len(targets) && err == nil; i++ {
		r.spec.Builds[targets[i]], err = r.code.Add(paths[i])
	}
	return err
}

// findSideFiles may make a folder, which close removes.
func (r *jobRequest) findSideFiles(ctx context.Context) (err error) {
	r.spec.Files = map[string]plan.Hash{}
	for _, path := range r.sideFiles {
		name := filepath.Base(path)
		if _, twice := r.spec.Files[name]; twice {
			return usagef("two side files are called %s; a job tells them apart by their last names", name)
		}
		if inCluster(path) {
			if path, err = r.fetchSideFile(ctx, path); err != nil {
				return err
			}
		}
		if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the side file %s does not exist; check the name, and write shoal:/path for a file in the cluster", path)
		} else if err != nil {
			return disk.Unreadable(path, err)
		} else if !info.Mode().IsRegular() {
			return errNotPlain(path)
		}
		if r.spec.Files[name], err = r.code.Add(path); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func errNotPlain(path string) error {
	return fmt.Errorf("%s is not a plain file; give --file once for each side file", path)
}

func (r *jobRequest) fetchSideFile(ctx context.Context, path string) (string, error) {
	c, err := r.client()
	if err != nil {
		return "", err
	}
	if stat, err := c.Stat(ctx, path); err != nil {
		return "", err
	} else if stat.Dir {
		return "", errNotPlain(path)
	} else if stat.Zone != "" && slices.ContainsFunc(r.spec.Inputs, inCluster) {
		return "", fmt.Errorf("%s is pinned to the zone %q, and a side file goes to every peer; give it as an input, or give an unpinned copy", path, stat.Zone)
	} else if stat.Size > plan.MaxRecord {
		return "", fmt.Errorf("%s is over the %d MiB that a side file may have; give it as an input", path, plan.MaxRecord>>20)
	}
	if r.download == "" {
		if r.download, err = tempFolder(); err != nil {
			return "", err
		}
	}
	f, err := os.Create(filepath.Join(r.download, filepath.Base(path)))
	if err != nil {
		return "", err
	}
	return f.Name(), errors.Join(c.Cat(ctx, f, client.Path(path)), f.Close())
}

func (r *jobRequest) close() {
	if r.download != "" {
		_ = os.RemoveAll(r.download) // it is temporary
	}
}

func (r *jobRequest) machine() jobs.Machine {
	return jobs.Machine{Code: r.code, Slots: node.DefaultSlots(), Memory: cmp.Or(r.memory, node.DefaultMemory()), Log: func(line string) {
		fmt.Fprintln(os.Stderr, printable(strings.ReplaceAll(line, "\t", " ")))
	}}
}
