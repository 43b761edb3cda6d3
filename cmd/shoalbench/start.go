package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/shoalmr/shoal/blocks/names"
)

const (
	fewLines       = "one fish\ntwo fish\nred fish\nblue fish\n"
	fewLinesCounts = "blue\t1\nfish\t4\none\t1\nred\t1\ntwo\t1\n"
)

func generateFewLines(_ context.Context, _ *bench, path string) error {
	return os.WriteFile(path, []byte(fewLines), 0o600)
}

// runTry has no output to compare: try itself fails unless the job gives its expected result.
func runTry(ctx context.Context, s *series) error {
	const script = "job.star"
	if err := runLogged(s.localCommand(ctx, "new", script), s.logFor("new")); err != nil {
		return err
	}
	for range s.runs {
		t, err := timeProcess(s.localCommand(ctx, "try", script), s.logFor("try"))
		if err != nil {
			return err
		}
		s.record(t)
	}
	return nil
}

func runStartsLocally(ctx context.Context, s *series) error {
	return s.timeStarts(func() (*exec.Cmd, error) {
		return s.localCommand(ctx, runArgs(s.workload, s.input(), "", nil)...), nil
	})
}

// runStartsOnCluster turns the cache of results off, or the job would not start at all.
func runStartsOnCluster(ctx context.Context, s *series) error {
	return withCluster(ctx, s, func(c *cluster) error {
		if err := c.putInput(ctx, s.input()); err != nil {
			return err
		}
		args := runArgs(s.workload, names.Scheme+inputPath, "", []string{"--no-cache"})
		return s.timeStarts(func() (*exec.Cmd, error) { return c.command(ctx, 0, args...), c.awaitRest(ctx) })
	}, s.slotsFlag())
}

// timeStarts times commands that print the word counts of fewLines, after one that builds the job.
func (s *series) timeStarts(prepare func() (*exec.Cmd, error)) error {
	for i := range s.runs + 1 {
		cmd, err := prepare()
		if err != nil {
			return err
		}
		var printed strings.Builder
		cmd.Stdout = &printed
		t, err := timeProcess(cmd, s.logFor("job"))
		if err != nil {
			return err
		}
		if counts := slices.Sorted(strings.Lines(printed.String())); strings.Join(counts, "") != fewLinesCounts {
			return fmt.Errorf("the job printed %q, and not %q", &printed, fewLinesCounts)
		}
		s.record(trial{elapsed: t.elapsed, warmUp: i == 0})
	}
	return nil
}
