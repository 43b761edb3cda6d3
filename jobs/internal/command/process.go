package command

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/shoalmr/shoal/jobs/internal/warden"
)

// process is one run of a step's command.
type process struct {
	*attempt
	role string
	step *Step
	file string            // that it reads, if any
	env  map[string]string // beside the step's

	stderr    report
	exited    bool // its first process has
	variables map[string]string
}

// run has feed write the command's stdin while take reads its stdout.
func (p *process) run(feed func(stdin io.Writer) error, take func(stdout io.Reader) error) error {
	p.variables = p.environment()
	command, err := p.resolve()
	if err != nil {
		return p.explain(warden.Exit{Err: err})
	}
	exit, err := p.converse(command, feed, take)
	if err != nil {
		return p.explainAbort(err)
	} else if exit.Err != nil || exit.Code != 0 && !p.AnyExit {
		return p.explain(exit)
	}
	return nil
}

func (p *process) converse(command warden.Command, feed func(io.Writer) error, take func(io.Reader) error) (exit warden.Exit, _ error) {
	pipes, theirs, err := newPipes(&p.task.Watch)
	if err != nil {
		return exit, err
	}
	stdin, stdout, stderr := pipes[0], pipes[1], pipes[2]
	defer closeFiles(stdin.file, stdout.file, stderr.file)
	tree, err := p.site.wardens.Start(command, theirs)
	if closeFiles(theirs[:]...); err != nil {
		return exit, err
	}
	ctx, fail := context.WithCancelCause(p.task.Context)
	defer fail(nil)
	var moving sync.WaitGroup
	moving.Go(func() {
		// The end of its stdin would tell the command that it has had all.
		if err := feed(stdin); err != nil && !errors.Is(err, errUnread) {
			fail(err)
		} else {
			closeFiles(stdin.file)
		}
		stdin.finish()
	})
	moving.Go(func() {
		if err := take(stdout); err != nil {
			fail(err)
		}
		stdout.finish()
	})
	moving.Go(func() {
		if err := p.stderr.read(p, stderr); err != nil {
			fail(err)
		}
	})
	abandoned := false
	select {
	case exit = <-tree.Exited:
		stderr.idle.Store(true) // or a heartbeat that was left running would keep the task for ever
		p.exited, abandoned = true, (exit.Code == 0 || p.AnyExit) && !p.awaitLeftovers(ctx, tree, stdin, stdout)
	case <-ctx.Done():
	}
	tree.End()
	for _, pipe := range pipes {
		pipe.release()
	}
	if moving.Wait(); abandoned {
		p.task.Log("the " + p.role + " left processes running, which were ended; to have them finish, end it with 'wait'")
	}
	return exit, context.Cause(ctx)
}

func closeFiles(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // they are pipes, and may be nil or closed
	}
}
