package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/jobs"
)

// delveStart lets the job describe its steps, and stops in the first that runs, and at a panic.
// It is in Delve's Starlark, as its commands would print a screenful on the way.
const delveStart = `
def break_at(place):
    found = find_location({"GoroutineID": -1}, place).Locations
    return [create_breakpoint({"Addr": each.PC, "Addrs": list(each.PCs)}).Breakpoint.ID for each in found]

def run_to(place):
    breakpoints = break_at(place)
    if raw_command("continue").State.Exited:
        return False
    for id in breakpoints:
        clear_breakpoint(id)
    return True

def main():
    if run_to("github.com/shoalmr/shoal/jobs/internal/rehearse.Run") and run_to("/^main[.]/"):
        break_at("runtime.gopanic")
        dlv_command("list")
    else:
        print("The job has ended before any of its functions was called.")
`

func (a *app) debugCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "debug JOB [INPUT]...",
		Short: "Step through a job",
		Long: `Step through a job on its own sample, on the first records of an input, or on the
very record that a job in the cluster has failed at. A script has a debugger
built in; type help there. A Go job runs under Delve, outside its sandbox.`,
		Example: "  shoal debug job.star\n  shoal debug --failed 3f9c2a71d0e4\n  shoal debug --failed 3f9c2a71d0e4 mended.go",
	}
	r := a.trialRequest(command)
	failed := command.Flags().String("failed", "", "take the record that the job with this `ID` failed at; JOB may then be left out")
	command.Args = func(command *cobra.Command, args []string) error {
		if *failed == "" {
			return arguments(1, unlimited)(command, args)
		}
		for _, name := range []string{"param", "format", "output-format", "seed", "reducers", "records"} {
			if command.Flags().Changed(name) {
				return usagef("--failed repeats a task as it ran, so it takes no --%s", name)
			}
		}
		return arguments(0, 1)(command, args)
	}
	command.RunE = func(_ *cobra.Command, args []string) (err error) {
		defer r.close()
		ctx := command.Context()
		var trial *jobs.Trial
		switch {
		case *failed != "":
			trial, err = r.failedTrial(ctx, *failed, args)
		case isBuiltin(args[0]):
			err = usagef("%s is built in; debug takes a .star or .go job", args[0])
		case slices.Contains(args[1:], "-"):
			err = usagef("the debugger takes its commands from stdin, so save the input to a file")
		default:
			trial, err = r.trial(ctx, args)
		}
		if err != nil {
			return err
		} else if r.source != nil {
			return r.underDelve(ctx, trial)
		}
		time.Local = time.UTC // as in the sandbox
		return trial.Debug(ctx, jobs.Console{Commands: interruptible(ctx, os.Stdin), Screen: os.Stderr, Results: os.Stdout, Echo: !isTerminal(os.Stdin)})
	}
	return command
}

func (r *trialRequest) failedTrial(ctx context.Context, id string, args []string) (*jobs.Trial, error) {
	c, err := r.client()
	var evidence bytes.Buffer
	if err = cmp.Or(r.parseFlags(), err); err == nil {
		err = c.CopyEvidence(ctx, &evidence, id)
	}
	if err != nil {
		return nil, err
	}
	trial, err := jobs.ReadTrial(&evidence)
	if err != nil {
		return nil, err
	}
	name, script := trial.Job()
	if len(args) == 0 && !script {
		// Go code runs unconfined here, so it is the user who says which, never the cluster.
		// The dot keeps a folder from being taken for a built-in.
		base := filepath.Base(name)
		if args = []string{"./" + base}; !filepath.IsLocal(base) || !exists(base) {
			return nil, fmt.Errorf("job %s is %s, which is not in this folder; name its source, as in 'shoal debug --failed %[1]s PATH'", id, name)
		}
	}
	if len(args) > 0 {
		if err := r.findJob(args[0]); err != nil {
			return nil, err
		} else if script != (len(r.spec.Builds) > 0) || script == (r.source != nil) {
			return nil, usagef("%s is not the same kind of job as %s, which has failed", args[0], name)
		}
	}
	if err := r.findSideFiles(ctx); err != nil {
		return nil, err
	}
	return trial, trial.Replace(r.spec, r.code)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (r *trialRequest) underDelve(ctx context.Context, trial *jobs.Trial) error {
	if _, err := exec.LookPath("dlv"); err != nil {
		return errors.New("debugging Go needs Delve on the PATH; install it with 'go install github.com/go-delve/delve/cmd/dlv@latest'")
	}
	builder, err := r.builder()
	if err != nil {
		return err
	}
	dir, err := tempFolder()
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // it is temporary
	program, saved := filepath.Join(dir, "job.exe"), filepath.Join(dir, "case.json")
	start, script := filepath.Join(dir, "start"), filepath.Join(dir, "start.star")
	if err := cmp.Or(
		builder.BuildForDebugger(ctx, r.source, program), trial.Save(saved, filepath.ToSlash(r.source.Dir())),
		os.WriteFile(script, []byte(delveStart), 0o600), os.WriteFile(start, []byte("source "+script+"\n"), 0o600),
	); err != nil {
		return err
	}
	notef("try 'args', 'next' and 'continue'; at a panic or an error, 'stack' shows the way there")
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // Ctrl-C is Delve's, to stop the job
	delve := exec.Command("dlv", "exec", program, "--init", start, "--allow-non-terminal-interactive")
	delve.Env, delve.Stdin, delve.Stdout, delve.Stderr = append(os.Environ(), "TZ=UTC", jobs.CaseVariable+"="+saved), os.Stdin, os.Stdout, os.Stderr
	if err := delve.Run(); err != nil {
		return fmt.Errorf("dlv: %w", err)
	}
	return nil
}
