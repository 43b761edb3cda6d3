package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/protocol"
	"github.com/shoalmr/shoal/jobs/plan"
)

// lastWords is how long a process that hangs has to say where.
const lastWords = 700 * time.Millisecond

// startTime is how long a process may take to start, before that counts against its task.
const startTime = 2 * time.Minute

// process is one process of a job.
type process struct {
	program  *program
	command  *exec.Cmd
	unlink   func()
	conn     *protocol.Conn
	printed  *printed
	compiled kernel.Program

	rests  int // under the host's lock
	retire *time.Timer

	target    plan.Target
	greeted   atomic.Bool
	answered  bool                   // and so has printed all
	exhausted bool                   // its task has had all its input
	died      bool                   // it ended without an answer
	excess    atomic.Pointer[string] // why it was killed, if it took too much
	source    *kernel.Source         // the last that it was sent
	frame     []byte
}

// target returns the build that this machine runs best.
func (p *program) target() (plan.Target, error) {
	for _, target := range []plan.Target{plan.Script, Platform(), plan.Wasm} {
		if p.code.Builds[target] != "" && target != "" {
			return target, nil
		}
	}
	return "", fmt.Errorf("%s has no build that this peer can run safely; submit one for %s", p.code.Name, plan.Wasm)
}

// start tells alive, if any, that it gets on.
func (p *program) start(ctx context.Context, log func(string), alive *kernel.Watch) (*process, error) {
	target, err := p.target()
	if err != nil {
		return nil, err
	}
	started := &process{program: p, target: target}
	if alive != nil {
		ctx, stop := context.WithTimeout(ctx, startTime)
		defer stop()
		go started.vouch(ctx, alive)
	}
	path, err := p.locate(ctx, p.code.Builds[target])
	if err != nil {
		return nil, err
	}
	if err := started.launch(target, path); err != nil {
		return nil, fmt.Errorf("cannot start a process for %s: %w", p.code.Name, err)
	}
	if err := converse(ctx, started, &kernel.Task{Context: ctx, Log: log}, &started.compiled); err != nil {
		return nil, err
	}
	// Of its plan, the job is trusted with no more than its steps.
	graph := &started.compiled.Plan
	graph.Version, graph.Code, graph.Shape = plan.Version, p.code, plan.Shape{Inputs: make([]plan.Input, len(graph.Formats)), Reducers: p.shape.Reducers}
	copy(graph.Shape.Inputs, p.shape.Inputs)
	if err := graph.Validate(); err != nil {
		started.kill()
		return nil, err
	}
	return started, nil
}

// vouch answers for a process until it can, as fetching and compiling a build is no hang of the job's.
func (p *process) vouch(ctx context.Context, watch *kernel.Watch) {
	for ; ctx.Err() == nil && !p.greeted.Load(); time.Sleep(20 * time.Millisecond) {
		watch.Answer()
	}
}

func (p *process) launch(target plan.Target, path string) error {
	self, err := Executable()
	if err != nil {
		return err
	}
	printing, printer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer closeAll(printer)
	memory := strconv.FormatInt(p.program.host.memory, 10)
	p.command = &exec.Cmd{Path: self, Args: []string{processName, string(target), path, memory}, Env: []string{"TZ=UTC"}, Stdout: printer, Stderr: printer}
	link, unlink, err := startLinked(p.command)
	if err != nil {
		closeAll(printing)
		return err
	}
	p.conn, p.printed, p.unlink = protocol.NewConn(link), readPrinted(printing), func() { unlink(); closeAll(printing) }
	if target != plan.Script && target != plan.Wasm {
		p.police()
	}
	return nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // they are pipes, and may be nil
	}
}

// kill ends the process, and waits for all that it has printed.
func (p *process) kill() {
	_ = p.command.Process.Kill() // it may have ended
	_ = p.command.Wait()         // how is in its state
	<-p.printed.ended
	p.unlink()
}

// converse serves the job until it answers. If it fails in any way, the process is killed.
func converse[Answer any](ctx context.Context, p *process, t *kernel.Task, answer *Answer) error {
	p.printed.sendTo(t.Log)
	defer p.printed.sendTo(nil)
	stop := context.AfterFunc(ctx, func() {
		// WebAssembly would show only the stacks of its host.
		if _, hangs := errors.AsType[*kernel.Fault](context.Cause(ctx)); hangs && p.target != plan.Wasm && p.command.Process.Signal(syscall.SIGQUIT) == nil {
			time.Sleep(lastWords)
		}
		_ = p.command.Process.Kill() // it may have ended
	})
	payload, err := p.serve(t)
	if err == nil {
		err = decode(payload, answer)
	}
	if p.answered {
		p.printed.awaitMark()
	}
	if stop() && err == nil {
		return nil
	}
	p.kill()
	own, _ := errors.AsType[*kernel.Fault](err)
	if p.died {
		own = p.postMortem()
		err = own
	} else if errors.Is(err, errGarbled) {
		own = &kernel.Fault{Message: err.Error()}
		err = own
	}
	if hang, ok := errors.AsType[*kernel.Fault](context.Cause(ctx)); ok && own != nil {
		own.Message = hang.Message
		return own
	}
	return cmp.Or(context.Cause(ctx), err)
}

// decode blames the job for a message that makes no sense.
func decode[T any](payload []byte, into *T) error {
	if json.Unmarshal(payload, into) != nil {
		return errGarbled
	}
	return nil
}

var errGarbled = fault.Errorf(fault.Invalid, "the job's process broke its protocol with the engine; a job may use only package mr to pass its results on")
