package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"strings"
)

// shoalPath is private to the invocation, so that another cannot rebuild it mid-run.
func (b *bench) shoalPath() string {
	if b.shoal != "" {
		return b.shoal
	}
	return filepath.Join(b.scratch, "shoal")
}

func buildShoal(ctx context.Context, b *bench) error {
	if b.shoal != "" {
		return nil
	}
	log.Print("building shoal")
	build := command(ctx, "go", "build", "-o", b.shoalPath(), "github.com/shoalmr/shoal/cmd/shoal")
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	if err := runLogged(build, b.logPath("go build")); err != nil {
		return fmt.Errorf("run in a checkout that builds, or name a binary with --shoal: %w", err)
	}
	return nil
}

func shoalVersion(ctx context.Context, b *bench) (string, error) {
	printed, err := capture(command(ctx, b.shoalPath(), "version"), b.logPath("shoal version"))
	version, _, _ := strings.Cut(printed, "\n")
	return version, err
}

func runShoalLocally(flags ...string) runner {
	return func(ctx context.Context, s *series) error {
		prepare := func() *exec.Cmd { return s.localCommand(ctx, runArgs(s.workload, s.input(), s.output(), flags)...) }
		if s.workload.source != "" {
			// The first run of a job file also builds it.
			if err := s.runProcess(ctx, prepare(), true); err != nil {
				return err
			}
		}
		return s.timeProcesses(ctx, prepare)
	}
}

// localCommand has a home with no peer, which lasts for the series.
func (s *series) localCommand(ctx context.Context, args ...string) *exec.Cmd {
	return shoalCommand(ctx, s, filepath.Join(s.work, "home"), args...)
}

// shoalCommand always names a home, to stay clear of the user's own peer.
func shoalCommand(ctx context.Context, s *series, home string, args ...string) *exec.Cmd {
	return s.command(ctx, s.shoalPath(), append([]string{"--home", home}, args...)...)
}

func runArgs(w *workload, input, output string, flags []string) []string {
	args := []string{"run", cmp.Or(w.source, w.job), input}
	if output != "" {
		args = append(args, "-o", output)
	}
	if w.param.name != "" {
		args = append(args, "-p", w.param.name+"="+w.param.value)
	}
	return append(args, flags...)
}
