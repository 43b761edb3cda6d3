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
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/builtin"
	"github.com/shoalmr/shoal/node/home"
)

// runRequest is a parsed 'shoal run'.
type runRequest struct {
	jobRequest        // its spec's Output is set only if that is in the cluster
	local      string // the output, if it is a local folder
	detach     bool
	// watch, if set, is given the job's status from its first to its last, in place of a progress bar.
	watch func(jobs.Status)
}

func (r *runRequest) setOutput(output string) {
	if inCluster(output) {
		r.spec.Output = output
	} else if output != "" {
		r.local = filepath.Clean(output)
	}
}

func inCluster(path string) bool { return strings.HasPrefix(path, names.Scheme) }

func (a *app) runCommand() *cobra.Command {
	var (
		r      = runRequest{jobRequest: jobRequest{app: a}}
		output string
		wait   *home.Duration
		help   strings.Builder
	)
	for _, job := range builtin.Jobs {
		fmt.Fprintf(&help, "\n  %-11s%s", job.Name, job.Summary)
	}
	command := &cobra.Command{
		Use:   "run JOB INPUT...",
		Short: "Run a job on local files, or on files in the cluster",
		Long: `Run a job where its input is: shoal:/path is in the cluster, and anything else
is on this machine, which needs no peer. - is stdin. Folders are read with all
below them, except names that start with _ or a dot. Compressed files
are unpacked on the way in.

JOB is a .star script, a Go file or folder (see 'shoal new'), or one of:` + help.String(),
		Example: `  shoal run wordcount README.md
  shoal run grep logs -p 'pattern=timed? ?out'
  shoal run job.star visits.csv --format csv
  shoal run exec logs --file count.py -p map='python3 count.py' -p reduce='uniq -c'
  shoal run sort shoal:/records -o shoal:/sorted`,
		Args: arguments(2, unlimited),
	}
	flags := command.Flags()
	flags.StringVarP(&output, "output", "o", "", "a new `folder` for the result, local or shoal:/path (default: print it)")
	flags.BoolVarP(&r.spec.Force, "force", "f", false, "replace the output if it exists")
	flags.Var(countFlag{&r.spec.RecordsPerTask, 1, jobs.MaxRecordsPerTask}, "records-per-task", "records for each map, to spread a small input over many (default: a block's worth)")
	flags.Func("require", "run only on the peers that were started with this `tag`", (*home.Tags)(&r.spec.Require).Add)
	flags.BoolVarP(&r.detach, "detach", "d", false, "print the job's ID and leave it running in the cluster")
	flags.BoolVar(&r.spec.NoCache, "no-cache", false, "neither reuse results of earlier jobs nor keep this one's")
	flags.Var(durationFlag(&wait), "wait", "how long to wait for input or peers that are out of reach (default 10m)")
	flags.BoolVar(&a.json, "json", false, "print the final status as JSON")
	copiesFlag(command, &r.spec.Copies)
	r.jobFlags(command)
	r.sandboxFlags(command, "10m")

	command.RunE = func(_ *cobra.Command, args []string) error {
		defer r.close()
		if err := r.parse(args, output); err != nil {
			return err
		}
		if wait != nil {
			r.spec.WaitSeconds = new(time.Duration(*wait).Seconds())
		}
		return r.run(command.Context())
	}
	return command
}

func (r *runRequest) parse(args []string, output string) error {
	if err := r.parseFlags(); err != nil {
		return err
	}
	r.spec.Inputs, r.spec.Print = args[1:], output == "" && !r.json
	r.setOutput(output)
	cluster := inCluster(args[1])
	switch {
	case slices.ContainsFunc(r.spec.Inputs, func(input string) bool { return inCluster(input) != cluster }):
		return usagef("a job runs where its input is, so inputs must be all local or all shoal:/paths")
	case r.detach && (!cluster || r.spec.Output == ""):
		return usagef("--detach needs the input and the output (-o) to be shoal:/paths")
	case !cluster && len(r.spec.Require) > 0:
		return usagef("--require chooses among a cluster's peers, and a job on local files runs on this machine; put the input in the cluster")
	case cluster && r.memory != 0:
		return usagef("--memory is for local runs; in a cluster each peer has its own, set by 'shoal up'")
	}
	return r.findJob(args[0])
}

func (r *runRequest) run(ctx context.Context) error {
	if err := r.findSideFiles(ctx); err != nil {
		return err
	}
	if len(r.spec.Builds) == 0 && r.source == nil {
		if err := r.machine().Check(ctx, r.spec); err != nil {
			return err
		}
	}
	for _, warning := range r.spec.Warnings() {
		notef("warning: %s", warning)
	}
	if r.local != "" {
		if err := checkLocalOutput(r.local, r.spec.Force, slices.Concat(r.spec.Inputs, r.ownFiles)); err != nil {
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
	return fault.Errorf(fault.Exists, "%s already exists; choose another output, or replace it with --force", output)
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
