package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
)

// A series is the runs of one workload through one API of one engine.
type series struct {
	*bench
	workload *workload
	engine   string
	work     string // the engine's working and temporary folder
	trials   []trial
}

func (s *series) String() string { return s.workload.name + " on " + s.engine }

func (s *series) input() string  { return s.workload.input.path(s.bench) }
func (s *series) output() string { return filepath.Join(s.work, "out") }

// complete calls run with a working folder and a deadline.
func (s *series) complete(ctx context.Context, run runner) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeout, fmt.Errorf("not done after %v; raise --timeout", s.timeout))
	defer cancel()
	return inTempDir(s.scratch, func(dir string) error {
		s.work = dir
		if err := s.writeSource(); err != nil {
			return err
		}
		err := run(ctx, s)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	})
}

// command prepares a program that keeps its temporary files in the working folder.
func (s *series) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := command(ctx, program, args...)
	cmd.Dir = s.work
	cmd.Env = append(cmd.Environ(), "TMPDIR="+s.work)
	return cmd
}

// logFor names the log of one of the series' processes.
func (s *series) logFor(role string) string {
	return s.logPath(s.String() + " " + role)
}

func (s *series) record(t trial) {
	t.engine = s.engine
	s.trials = append(s.trials, t)
	log.Printf("%s: run %d: %s", s, len(s.trials), t)
}

// runOnFiles makes one run that reads the input file and writes s.output().
// The output is deleted at once, or writing it back would slow the next run.
func (s *series) runOnFiles(ctx context.Context, run func() (trial, error)) error {
	if err := settle(ctx, s.input()); err != nil {
		return err
	}
	t, err := run()
	if err != nil {
		return err
	}
	if t.output, err = s.digest(func(d *digester) error { return d.readFiles(ctx, s.output()) }); err != nil {
		return err
	}
	s.record(t)
	return os.RemoveAll(s.output())
}

// digest sums up the output that feed writes, so that equal digests mean agreement.
func (s *series) digest(feed func(*digester) error) (digest, error) {
	if s.workload.ranks {
		return s.digestRanks(feed)
	}
	var d digester
	err := feed(&d)
	return d.digest, err
}

// timeProcesses makes every run a whole process.
func (s *series) timeProcesses(ctx context.Context, prepare func() *exec.Cmd) error {
	for range s.runs {
		if err := s.runProcess(ctx, prepare(), false); err != nil {
			return err
		}
	}
	return nil
}

func (s *series) runProcess(ctx context.Context, cmd *exec.Cmd, warmUp bool) error {
	return s.runOnFiles(ctx, func() (trial, error) {
		t, err := timeProcess(cmd, s.logFor("job"))
		t.warmUp = warmUp
		return t, err
	})
}

// settle leaves the inputs in the page cache, and no dirty pages.
func settle(ctx context.Context, inputs ...string) error {
	syncDisks()
	for _, path := range inputs {
		err := eachDataFile(ctx, path, func(file io.Reader) error {
			_, err := io.Copy(io.Discard, file)
			return err
		})
		// A running peer may drop a file of its own while we look.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
