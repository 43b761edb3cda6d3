package main

import (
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
		return s.timeProcesses(ctx, func() *exec.Cmd {
			return shoalCommand(ctx, s, filepath.Join(s.work, "home"), runArgs(s.workload, s.input(), s.output(), flags)...)
		})
	}
}

// shoalCommand always names a home, to stay clear of the user's own peer.
func shoalCommand(ctx context.Context, s *series, home string, args ...string) *exec.Cmd {
	return s.command(ctx, s.shoalPath(), append([]string{"--home", home}, args...)...)
}

func runArgs(w *workload, input, output string, flags []string) []string {
	args := []string{"run", w.job, input}
	if output != "" {
		args = append(args, "-o", output)
	}
	if w.pattern != "" {
		args = append(args, "-p", "pattern="+w.pattern)
	}
	return append(args, flags...)
}
