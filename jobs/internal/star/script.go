// Package star runs jobs that are written in Starlark, on package mr.
//
// A script's globals are frozen once it has loaded, and it has no clock, so it is deterministic.
package star

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/protocol"
	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/plan"
)

var dialect = &syntax.FileOptions{Set: true, While: true, TopLevelControl: true, GlobalReassign: true, Recursion: true}

// Script is one script. It runs one task at a time.
type Script struct {
	name     string
	lines    []string
	thread   *starlark.Thread
	builtins starlark.StringDict
	globals  starlark.StringDict
	debugger *debugger

	plan    *mr.Plan
	running *kernel.Task
	unwound string // the line at which package mr has failed the task
	task    *mr.Task
	emit    func(key, value starlark.Value) error // value is nil if there is none
}

// New returns a script that is yet to be compiled. What it prints goes to stderr.
func New() *Script {
	thread := &starlark.Thread{
		Print: func(_ *starlark.Thread, line string) { fmt.Fprintln(os.Stderr, line) },
		Load: func(*starlark.Thread, string) (starlark.StringDict, error) {
			return nil, errors.New("a script is one file; read data with side_file")
		},
		OnMaxSteps: checkDepth,
	}
	thread.SetMaxExecutionSteps(checkSteps)
	return &Script{thread: thread}
}

// The interpreter's own limit on calls takes more memory than a task has, so a lower one is
// checked every so many steps.
const maxCalls, checkSteps = 2000, 1000

func checkDepth(thread *starlark.Thread) {
	if thread.Steps = 0; thread.CallStackDepth() > maxCalls {
		thread.Cancel(fmt.Sprintf("the stack overflowed, with calls over %d deep; look for a function that calls itself without end", maxCalls))
	}
}

// Interrupt fails whatever the script is doing. Any goroutine may call it.
func (s *Script) Interrupt(why string) { s.thread.Cancel(why) }

// Compile loads the script, and plans its job.
func (s *Script) Compile(code plan.Code, shape plan.Shape, readFile func(string) ([]byte, error)) (*mr.Program, error) {
	source, err := readFile(protocol.ScriptFile)
	if err != nil {
		return nil, err
	}
	s.name, s.lines = code.Name, strings.Split(string(source), "\n")
	file, err := dialect.Parse(s.name, source, 0)
	if err != nil {
		return nil, s.explain(err)
	}
	program, err := mr.Compile(func(p *mr.Plan) { s.define(p, file) }, code, shape, readFile)
	if err != nil {
		return nil, s.locate(err, s.name)
	}
	run := program.Run
	program.Run = func(t *kernel.Task) error {
		s.running, s.unwound = t, ""
		return s.locate(run(t), program.Places[t.Stage])
	}
	program.Places = make([]string, len(program.Plan.Stages))
	for i, stage := range program.Plan.Stages {
		program.Places[i] = s.name
		if fn, ok := cmp.Or(s.globals[stage.Name], s.globals["map"]).(*starlark.Function); ok {
			program.Places[i] = s.place(fn.Position())
		}
	}
	return program, nil
}

// noteUnwinding is deferred around a call of package mr, which fails by unwinding the
// interpreter's stack.
func (s *Script) noteUnwinding(returned *bool) {
	if !*returned {
		s.unwound = s.explain(&starlark.EvalError{CallStack: s.thread.CallStack()}).Where
	}
}

// fail is for where no error can be returned.
func (s *Script) fail(message string) {
	s.plan.Fail(s.explain(&starlark.EvalError{Msg: message, CallStack: s.thread.CallStack()}))
}

// locate gives a place to a fault from outside the interpreter.
func (s *Script) locate(err error, otherwise string) error {
	if fault, ok := errors.AsType[*kernel.Fault](err); ok {
		fault.Where = cmp.Or(fault.Where, s.unwound, otherwise)
	}
	return err
}

func (s *Script) load(file *syntax.File) {
	s.builtins = s.predeclared()
	if s.debugger != nil {
		s.debugger.instrument(file)
	}
	// The interpreter finds a global by its number, but anything predeclared by its name.
	for _, name := range []string{"emit", "sum"} {
		at, _ := file.Span()
		alias := &syntax.AssignStmt{Op: syntax.EQ, OpPos: at, LHS: &syntax.Ident{NamePos: at, Name: name}, RHS: &syntax.Ident{NamePos: at, Name: name}}
		file.Stmts = slices.Insert(file.Stmts, 0, syntax.Stmt(alias))
	}
	program, err := starlark.FileProgram(file, s.builtins.Has)
	if err == nil {
		s.globals, err = program.Init(s.thread, s.builtins)
	}
	if err != nil {
		s.plan.Fail(s.explain(err))
	}
	s.globals.Freeze()
}

func (s *Script) place(at syntax.Position) string { return fmt.Sprint(s.name, ":", at.Line) }

// explain turns an error of the interpreter into a fault at a line of the script.
func (s *Script) explain(err error) *kernel.Fault {
	var at syntax.Position
	message := err.Error()
	if failed, ok := errors.AsType[*starlark.EvalError](err); ok {
		message = strings.TrimPrefix(failed.Msg, "Starlark computation cancelled: ")
		for _, frame := range failed.CallStack {
			if frame.Pos.Filename() == s.name {
				at = frame.Pos
			}
		}
	} else if wrong, ok := errors.AsType[syntax.Error](err); ok {
		at, message = wrong.Pos, wrong.Msg+s.pythonHint(wrong.Pos)
	} else if wrong, ok := errors.AsType[resolve.ErrorList](err); ok {
		at, message = wrong[0].Pos, wrong[0].Msg
	}
	if strings.Contains(message, "frozen") {
		message += "; a script's globals cannot change once it has loaded, so pass things on with emit"
	}
	if !at.IsValid() {
		return &kernel.Fault{Where: s.name, Message: message}
	}
	return &kernel.Fault{Where: s.place(at), Message: message}
}

// pythonisms are what those who know Python write first.
var pythonisms = [][2]string{
	{`^\s*(import|from)\b`, "a script needs no imports, as json, re, math, time and random are there"},
	{`^\s*(try|except|raise|with|class)\b`, "Starlark has no exceptions, with or classes; check before you act, and stop with fail(message)"},
	{`\byield\b`, "pass a pair on with emit(key, value)"},
	{`\bf["']`, `Starlark has no f-strings; use "{}".format(x) or "%s" % x`},
	{`^\s*(global|nonlocal)\b`, "a script's globals cannot change once it has loaded, so pass things on with emit"},
	{`[^r]["'][^"']*\\[dswDSW.]`, `write a pattern as a raw string, as in r"\d+"`},
	{`\bis\b`, "Starlark has no is; use == or !="},
	{`[\w)\]]\s*\*\*`, "Starlark has no **; use math.pow"},
	{`\(.* for \w.* in `, "Starlark has no generators; put a comprehension in [ ]"},
}

func (s *Script) pythonHint(at syntax.Position) string {
	for _, p := range pythonisms {
		if line := int(at.Line); line >= 1 && line <= len(s.lines) && regexp.MustCompile(p[0]).MatchString(s.lines[line-1]) {
			return "; " + p[1]
		}
	}
	return ""
}
