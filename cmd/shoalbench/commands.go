package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/shoalmr/shoal/blocks/names"
)

const (
	pythonTextSize = 200_000_000
	tinyTasks      = 1000
)

var (
	pipelineTime   = &gauge{"the shell's pipeline", inSeconds}
	pythonTime     = &gauge{"two reducers", inSeconds}
	combinedTime   = &gauge{"two reducers and a combiner", inSeconds}
	oneReducerTime = &gauge{"one reducer", inSeconds}

	bareStartTime   = &gauge{"starting the command", inSeconds}
	localTaskCost   = &gauge{"beyond that, a local task", inSeconds}
	clusterTaskCost = &gauge{"beyond that, a task on peers", inSeconds}
)

func (s *series) streaming(ctx context.Context, output string, generic []string, options ...string) *exec.Cmd {
	return s.localCommand(ctx, slices.Concat([]string{"streaming", "-fs", "local"}, generic, []string{"-input", s.input(), "-output", output}, options)...)
}

// runStreamingSort has one reducer, as only then is the output in order across its parts.
func runStreamingSort(ctx context.Context, s *series) error {
	return s.timeProcesses(ctx, func() *exec.Cmd {
		return s.streaming(ctx, s.output(), []string{"-Dstream.reduce.input=keyonlytext", "-Dstream.reduce.output=keyonlytext"}, "-mapper", "cat", "-reducer", "cat")
	})
}

// timePython runs the same scripts, with the same interpreter, in a shell and as a job.
func timePython(ctx context.Context, r *gaugedRun) error {
	python, err := capture(r.command(ctx, "python3", "-c", "import sys; print(sys.executable)"), r.logFor("python")) // and not a slow wrapper
	if err = cmp.Or(err, r.writeFile("mapper.py"), r.writeFile("reducer.py")); err != nil {
		return err
	}
	// -E keeps a variable such as PYTHONUNBUFFERED from slowing the shell's side.
	mapper, reducer := fmt.Sprintf("'%s' -E mapper.py", python), fmt.Sprintf("'%s' -E reducer.py", python)
	pipeline := fmt.Sprintf(`%s < "$1" | LC_ALL=C sort -S 4G --parallel 2 | %s > "$2"`, mapper, reducer)
	job := func(output string, options ...string) *exec.Cmd {
		return r.streaming(ctx, output, []string{"-files", "mapper.py,reducer.py"}, append(options, "-mapper", mapper, "-reducer", reducer)...)
	}
	output := r.local("out")
	var want content
	for _, run := range []struct {
		*gauge
		*exec.Cmd
	}{
		{pipelineTime, r.command(ctx, "bash", "-o", "pipefail", "-c", pipeline, "bash", r.input(), output)},
		{pythonTime, job(output, "-numReduceTasks", "2")},
		{combinedTime, job(output, "-numReduceTasks", "2", "-combiner", reducer)},
		{oneReducerTime, job(output)},
	} {
		const mostMemory = 2 << 30 // that sort takes
		if err := r.clock(ctx, run.gauge, []string{r.input()}, mostMemory, func() error { return runLogged(run.Cmd, r.logFor("job")) }); err != nil {
			return err
		}
		got, err := digestFiles(ctx, output)
		if want = cmp.Or(want, got.content); err == nil && got.content != want {
			err = fmt.Errorf("with %s the job gives %s, and the shell %s", run.name, got.content, want)
		}
		if err = cmp.Or(err, os.RemoveAll(output)); err != nil {
			return err
		}
	}
	return nil
}

// timeTinyTasks gives each line a task, which writes and syncs a part. A cost is the time for
// which one keeps a core.
func timeTinyTasks(ctx context.Context, r *gaugedRun) error {
	input, output, cores := r.local("lines"), r.local("out"), runtime.NumCPU()
	var lines strings.Builder
	for i := range tinyTasks {
		lines.WriteString(strconv.Itoa(i) + "\n")
	}
	if err := os.WriteFile(input, []byte(lines.String()), 0o600); err != nil {
		return err
	}
	each := func(step func() error) (float64, error) {
		elapsed, err := r.timeFairly(ctx, nil, 0, step)
		return elapsed.Seconds() * float64(cores) / tinyTasks, err
	}
	bare, err := each(func() error {
		var starts errgroup.Group
		starts.SetLimit(cores)
		for range tinyTasks {
			starts.Go(exec.CommandContext(ctx, "/bin/sh", "-c", "cat").Run)
		}
		return starts.Wait()
	})
	want, failure := digestFiles(ctx, input)
	if r.note(bareStartTime, bare); err != nil || failure != nil {
		return cmp.Or(err, failure)
	}
	args := func(input, output string) []string {
		return []string{"run", "exec", input, "-o", output, "--records-per-task", "1", "-p", "map=cat"}
	}
	local, err := each(func() error { return runLogged(r.localCommand(ctx, args(input, output)...), r.logFor("job")) })
	got, failure := digestFiles(ctx, output)
	if r.note(localTaskCost, local-bare); err != nil || failure != nil || got.content != want.content {
		return cmp.Or(err, failure, fmt.Errorf("%s has %s, and not %s", filepath.Base(output), got.content, want.content))
	}
	return withCluster(ctx, r.series, func(c *cluster) error {
		if err := c.putInput(ctx, input); err != nil {
			return err
		}
		onPeers, err := each(func() error { return c.run(ctx, 0, args(names.Scheme+inputPath, names.Scheme+outputPath)...) })
		r.note(clusterTaskCost, onPeers-bare)
		return cmp.Or(err, c.checkOutput(ctx, 0, outputPath, want.content))
	}, r.slotsFlag(), "--allow-exec")
}
