package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	stopGrace    = 5 * time.Second // from SIGTERM to SIGKILL
	startLimit   = 2 * time.Minute
	pollInterval = 50 * time.Millisecond
	logTailLines = 5
)

// command prepares a program that, with all its children, ends when ctx does.
func command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = ownGroup()
	cmd.Cancel = func() error { return signalGroup(cmd.Process, syscall.SIGTERM) }
	cmd.WaitDelay = stopGrace
	return cmd
}

// A process is a started command. What it leaves running is killed when it exits.
type process struct {
	cmd     *exec.Cmd
	logPath string
	done    chan struct{}

	// Set once done is closed.
	elapsed time.Duration
	err     error
}

// start runs cmd with its stderr, and its stdout unless that is taken, in a new log.
func start(cmd *exec.Cmd, logPath string) (*process, error) {
	logFile, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer closeUnwritten(logFile)
	cmd.Stderr = logFile
	if cmd.Stdout == nil {
		cmd.Stdout = logFile
	}
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, logPath: logPath, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		// Until the leader is reaped, its group's ID cannot pass to a stranger.
		err := awaitExit(cmd.Process)
		p.elapsed = time.Since(began)
		p.err = errors.Join(err, signalGroup(cmd.Process, syscall.SIGKILL), cmd.Wait())
	}()
	return p, nil
}

func (p *process) wait() error {
	<-p.done
	return p.explain(p.err)
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// signal is for a process that should still be running.
func (p *process) signal(signal syscall.Signal) error {
	if p.exited() {
		return p.explain(os.ErrProcessDone)
	}
	return signalGroup(p.cmd.Process, signal)
}

// stop ends the process, by force if it lingers or is frozen.
func (p *process) stop() {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if p.exited() {
			return
		}
		_ = signalGroup(p.cmd.Process, signal) // Fails only if the group has just ended.
		select {
		case <-p.done:
		case <-time.After(stopGrace):
		}
	}
}

func stopAll(processes []*process) {
	var stopping sync.WaitGroup
	for _, p := range processes {
		stopping.Go(p.stop)
	}
	stopping.Wait()
}

// await polls until ready, and gives up if the process exits first.
func (p *process) await(ctx context.Context, what string, ready func() bool) error {
	return p.poll(ctx, what, pollInterval, startLimit, func() (bool, error) { return ready(), nil })
}

// poll is await at a chosen pace, for a check that can fail.
func (p *process) poll(ctx context.Context, what string, interval, limit time.Duration, ready func() (bool, error)) error {
	deadline := time.Now().Add(limit)
	for {
		if done, err := ready(); done || err != nil {
			return err
		}
		if p.exited() {
			return p.explain(fmt.Errorf("exited while waiting for %s", what))
		}
		if time.Now().After(deadline) {
			return p.explain(fmt.Errorf("waited %v for %s", limit, what))
		}
		if err := sleep(ctx, interval); err != nil {
			return err
		}
	}
}

// memory reads one of the sizes that Linux keeps of a running process.
func (p *process) memory(key string) (uint64, error) {
	size, err := procBytes(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid), key)
	return size, p.explain(err)
}

// logged returns the log so far, or nothing if it is unreadable.
func (p *process) logged() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

// explain adds the program's name and last words to an error, if there is one.
func (p *process) explain(err error) error {
	if err == nil {
		return nil
	}
	lines := strings.Split(strings.TrimSpace(p.logged()), "\n")
	tail := strings.Join(lines[max(0, len(lines)-logTailLines):], "\n\t")
	return fmt.Errorf("%s: %w; %s ends:\n\t%s", filepath.Base(p.cmd.Path), err, p.logPath, tail)
}

func timeProcess(cmd *exec.Cmd, logPath string) (trial, error) {
	p, err := start(cmd, logPath)
	if err != nil {
		return trial{}, err
	}
	if err := p.wait(); err != nil {
		return trial{}, err
	}
	return trial{elapsed: p.elapsed, memory: peakMemory(cmd.ProcessState)}, nil
}

func runLogged(cmd *exec.Cmd, logPath string) error {
	_, err := timeProcess(cmd, logPath)
	return err
}

// capture returns what cmd prints, trimmed.
func capture(cmd *exec.Cmd, logPath string) (string, error) {
	var printed strings.Builder
	cmd.Stdout = &printed
	err := runLogged(cmd, logPath)
	return strings.TrimSpace(printed.String()), err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// closeUnwritten closes a file that we did not write to, so that no error can matter.
func closeUnwritten(file *os.File) {
	_ = file.Close()
}
