// Package sandbox runs users' jobs in processes that can touch nothing of their host,
// are limited in memory, and can be killed.
//
// Each such process starts as this very program, which the package takes over when it is
// initialized. It then interprets a script, runs a WebAssembly module, or confines itself
// and becomes a native build.
package sandbox

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/plan"
)

// leastMemory is the least that a process may use, however little its worker has.
const leastMemory = 256 << 20

// idleTime is how long a process waits for its job's next task.
const idleTime = 10 * time.Second

// Locate returns the path of a build or a side file on this machine.
type Locate func(context.Context, plan.Hash) (string, error)

// Host starts one machine's job processes.
type Host struct {
	memory int64 // for each
	slots  int

	mu   sync.Mutex
	idle []*process // the longest idle first
}

// NewHost returns a host whose processes may, between them, take half as much memory
// again as their worker has.
func NewHost(slots int, memory int64) *Host {
	slots = max(slots, 1)
	return &Host{memory: max(memory/2/int64(slots), leastMemory), slots: slots}
}

// program is one job. Its processes serve no other, so nothing is carried over.
type program struct {
	host   *Host
	code   plan.Code
	shape  plan.Shape
	stages []plan.Stage
	locate Locate
	closed bool // under the host's lock
}

// Compile has a job plan itself. log is given what it prints meanwhile.
func (h *Host) Compile(ctx context.Context, code plan.Code, shape plan.Shape, locate Locate, log func(string)) (*kernel.Program, error) {
	p := &program{host: h, code: code, shape: shape, locate: locate}
	started, err := p.start(ctx, log, nil)
	if err != nil {
		return nil, err
	}
	compiled := started.compiled
	p.stages, compiled.Run, compiled.Close = compiled.Plan.Stages, p.run, p.close
	p.rest(started)
	return &compiled, nil
}

// Load returns the program of a plan that was made elsewhere. It starts nothing before a task runs.
func (h *Host) Load(graph plan.Plan, locate Locate) *kernel.Program {
	p := &program{host: h, code: graph.Code, shape: graph.Shape, stages: graph.Stages, locate: locate}
	return &kernel.Program{Plan: graph, Run: p.run, Close: p.close}
}

// run keeps from the job's process what the engine does faster.
func (p *program) run(t *kernel.Task) error {
	target, _ := p.target() // starting a process says what is wrong
	switch stage := p.stages[t.Stage]; {
	case t.Tracing || t.Uncombined:
	case stage.Verbatim:
		return mr.WriteVerbatim(t, stage.Sum)
	case stage.Sum != plan.NoSum && stage.Writes == plan.Shuffle && target == plan.Wasm:
		return mr.CombineFor(t, stage, p.runCode)
	}
	return p.runCode(t)
}

func (p *program) runCode(t *kernel.Task) (err error) {
	running := p.wake()
	if running == nil {
		if running, err = p.start(t.Context, nil, &t.Watch); err != nil {
			return err
		}
		if !reflect.DeepEqual(running.compiled.Plan.Stages, p.stages) {
			running.kill()
			return fault.Errorf(fault.Invalid, "%s describes other steps each time it starts; they must follow from its parameters and side files alone", p.code.Name)
		}
	}
	if err = running.run(t); err == nil {
		p.rest(running)
	} else if fault, ok := errors.AsType[*kernel.Fault](err); ok && fault.Where == "" && t.Stage < len(running.compiled.Places) {
		fault.Where = kernel.Brief(running.compiled.Places[t.Stage])
	}
	return err
}

func (p *program) wake() *process {
	h := p.host
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, idle := range slices.Backward(h.idle) {
		if idle.program == p {
			h.idle = slices.Delete(h.idle, i, i+1)
			idle.retire.Stop()
			return idle
		}
	}
	return nil
}

// rest keeps a process for the job's next task, in place of another if all slots have one.
func (p *program) rest(idle *process) {
	h := p.host
	h.mu.Lock()
	h.idle, idle.rests = append(h.idle, idle), idle.rests+1
	rests := idle.rests
	idle.retire = time.AfterFunc(idleTime, func() { h.retire(idle, rests) })
	surplus := h.idle[0]
	if p.closed {
		surplus = idle
	} else if len(h.idle) <= h.slots {
		surplus = nil
	}
	h.idle = slices.DeleteFunc(h.idle, func(other *process) bool { return other == surplus })
	h.mu.Unlock()
	if surplus != nil {
		surplus.kill()
	}
}

// retire ends a process that is still at the same rest, as nothing watches what it does there.
func (h *Host) retire(p *process, rests int) {
	h.mu.Lock()
	i := slices.Index(h.idle, p)
	due := i >= 0 && p.rests == rests
	if due {
		h.idle = slices.Delete(h.idle, i, i+1)
	}
	h.mu.Unlock()
	if due {
		p.kill()
	}
}

func (p *program) close() {
	p.host.mu.Lock()
	p.closed = true
	p.host.mu.Unlock()
	for idle := p.wake(); idle != nil; idle = p.wake() {
		idle.kill()
	}
}
