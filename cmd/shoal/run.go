package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/builtin"
	"github.com/shoalmr/shoal/jobs/plan"
	"github.com/shoalmr/shoal/node/home"
)

// runRequest is a parsed 'shoal run'.
type runRequest struct {
	*app
	spec   jobs.Spec // its Output is set only if it is in the cluster
	local  string    // the output, if it is a local folder
	memory int64
	detach bool
}

func inCluster(path string) bool { return strings.HasPrefix(path, names.Scheme) }

func (a *app) runCommand() *cobra.Command {
	var (
		r             = runRequest{app: a}
		params        []string
		output        string
		wait, timeout *home.Duration
		help          strings.Builder
		builtinNames  []string
	)
	for _, job := range builtin.Jobs {
		fmt.Fprintf(&help, "\n  %-11s%s", job.Name, job.Summary)
		builtinNames = append(builtinNames, job.Name)
	}
	command := &cobra.Command{
		Use:   "run JOB INPUT...",
		Short: "Run a job on local files, or on files in the cluster",
		Long: `Run a job where its input is: shoal:/path is in the cluster, and anything else
is on this machine, which needs no peer. - is stdin. Folders are read with all
below them, except names that start with _ or a dot. .gz, .bz2 and .zst files
are unpacked on the way in.

Jobs:` + help.String(),
		Example: `  shoal run wordcount README.md
  shoal run grep logs -p 'pattern=timed? ?out'
  shoal run sort shoal:/records -o shoal:/sorted`,
		Args: arguments(2, unlimited),
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return builtinNames, cobra.ShellCompDirectiveNoFileComp
			}
			return nil, cobra.ShellCompDirectiveDefault
		},
	}
	flags := command.Flags()
	flags.StringVarP(&output, "output", "o", "", "a new `folder` for the parts, local or shoal:/path (default: print the result)")
	flags.StringArrayVarP(&params, "param", "p", nil, "a parameter of the job, as `NAME=VALUE`")
	flags.BoolVarP(&r.spec.Force, "force", "f", false, "replace the output if it exists")
	flags.Var(countFlag{&r.spec.Reducers, 1, plan.MaxPartitions}, "reducers", "parts in the output (default: by the input's size)")
	flags.BoolVarP(&r.detach, "detach", "d", false, "print the job's ID and leave it running in the cluster")
	flags.BoolVar(&r.spec.NoCache, "no-cache", false, "neither reuse results of earlier jobs nor keep this one's")
	flags.Var(durationFlag(&wait), "wait", "how long to wait for input or peers that are out of reach (default 10m)")
	flags.Var(durationFlag(&timeout), "task-timeout", "how long a task may make no progress (default 10m)")
	flags.BoolVar(&a.json, "json", false, "print the final status as JSON")
	copiesFlag(command, &r.spec.Copies)
	memoryFlag(command, &r.memory, "memory for a local run")

	command.RunE = func(_ *cobra.Command, args []string) error {
		if err := r.parse(args, params, output); err != nil {
			return err
		}
		if wait != nil {
			r.spec.WaitSeconds = new(time.Duration(*wait).Seconds())
		}
		if timeout != nil {
			if r.spec.TimeoutSeconds = time.Duration(*timeout).Seconds(); *timeout == 0 {
				return usagef("--task-timeout must be more than 0; for no limit, give a long one such as 365d")
			}
		}
		return r.run(command.Context())
	}
	return command
}

func (r *runRequest) parse(args, params []string, output string) error {
	r.spec.Job, r.spec.Inputs, r.spec.Params = args[0], args[1:], map[string]string{}
	for _, param := range params {
		name, value, ok := strings.Cut(param, "=")
		if _, twice := r.spec.Params[name]; !ok || name == "" {
			return usagef("-p takes NAME=VALUE, not %q", param)
		} else if twice {
			return usagef("the parameter %s is given twice", name)
		}
		r.spec.Params[name] = value
	}
	if inCluster(output) {
		r.spec.Output = output
	} else if output != "" {
		r.local = filepath.Clean(output)
	}
	cluster := inCluster(args[1])
	switch {
	case slices.ContainsFunc(r.spec.Inputs, func(input string) bool { return inCluster(input) != cluster }):
		return usagef("a job runs where its input is, so inputs must be all local or all shoal:/paths")
	case r.detach && (!cluster || r.spec.Output == ""):
		return usagef("--detach needs the input and the output (-o) to be shoal:/paths")
	case cluster && r.memory != 0:
		return usagef("--memory is for local runs; in a cluster each peer has its own, set by 'shoal up'")
	}
	return nil
}

func (r *runRequest) run(ctx context.Context) error {
	if err := r.spec.Check(); err != nil {
		return err
	}
	if r.local != "" {
		if err := checkLocalOutput(r.local, r.spec.Force, r.spec.Inputs); err != nil {
			return err
		}
	} else if r.json && r.spec.Output == "" {
		notef("--json prints the status in place of the result; add -o to keep the result")
	}
	if inCluster(r.spec.Inputs[0]) {
		return r.runInCluster(ctx)
	}
	return r.runLocally(ctx)
}

// checkLocalOutput refuses an output that exists, or that it would be a disaster to replace.
func checkLocalOutput(output string, force bool, inputs []string) error {
	_, err := os.Lstat(output)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !force:
		return errExists(output)
	case contains(output, "."):
		return fmt.Errorf("replacing %s would destroy the current folder; choose another output", output)
	case slices.ContainsFunc(inputs, func(input string) bool { return contains(output, input) }):
		return jobs.ErrOwnInput(output)
	}
	return nil
}

func errExists(output string) error {
	return fmt.Errorf("%s already exists; choose another output, or replace it with --force", output)
}

// contains reports whether inner is outer or lies below it, by whatever links.
func contains(outer, inner string) bool {
	outerInfo, err := os.Stat(outer)
	if err != nil {
		return false
	}
	if inner, err = filepath.Abs(inner); err == nil {
		inner, err = filepath.EvalSymlinks(inner)
	}
	for above := ""; err == nil && inner != above; above, inner = inner, filepath.Dir(inner) {
		if info, err := os.Stat(inner); err == nil && os.SameFile(info, outerInfo) {
			return true
		}
	}
	return false
}
