package star

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/rehearse"
)

// hookName is called before each statement of a script that is being debugged. No script can spell it.
const hookName = "$line"

// The user can end a run early.
var (
	errQuit    = errors.New("quit")
	errRestart = errors.New("restart")
)

// debugger steps through a script, at the commands that it reads.
type debugger struct {
	Console
	commands *bufio.Scanner

	script      *Script
	breakpoints map[int]string // by line, with their conditions
	statements  map[int]bool
	last        string // command
	alone       bool   // it runs one task, whose result may be only what it emits

	// Where to stop next, beside breakpoints.
	depth   int // at a statement no deeper than this
	record  int // at this record's map; all before it is silent
	reduces bool
	leaving bool // at the next call, if the outermost one returns

	about   string // a call that has not stopped yet
	records int
	stack   []frame // as of the last statement, the innermost first
	frame   int     // the one that is looked at
	busy    bool    // with an expression
	ending  error
}

// Console is where a script is debugged.
type Console struct {
	Commands        io.Reader
	Screen, Results io.Writer
	Echo            bool // the commands, as no terminal does
}

// Debug runs a script's case under the user's commands, and prints the result.
func Debug(ctx context.Context, c *rehearse.Case, console Console) error {
	d := &debugger{Console: console, commands: bufio.NewScanner(console.Commands), breakpoints: map[int]string{}, record: 1, alone: c.Only != nil}
	d.sayf("Type help for the commands.")
	for {
		result, err := d.run(ctx, c)
		switch {
		case errors.Is(d.ending, errRestart):
		case errors.Is(d.ending, errQuit):
			return nil
		case err != nil:
			return err
		default:
			if d.record > d.records && d.records > 0 {
				d.sayf("There are only %d records.", d.records)
			}
			if d.alone {
				d.sayf("The task has ended well.")
				return nil
			}
			d.sayf("The job has ended, with this result:")
			return result.Print(d.Results)
		}
	}
}

func (d *debugger) run(ctx context.Context, c *rehearse.Case) (result rehearse.Result, _ error) {
	d.script, d.statements, d.records, d.depth, d.stack, d.ending = New(), map[int]bool{}, 0, 0, nil, nil
	d.script.debugger = d
	d.script.thread.Print = func(_ *starlark.Thread, line string) {
		if d.busy || !d.skipping() || d.record == 1 {
			d.sayf("printed: %s", line)
		}
	}
	defer context.AfterFunc(ctx, func() { d.script.Interrupt("interrupted") })()
	program, err := d.script.Compile(c.Code, c.Shape, c.ReadFile)
	if err != nil {
		return result, err
	}
	result, err = rehearse.Run(ctx, program, c, rehearse.Options{})
	if _, own := errors.AsType[*kernel.Fault](err); own && d.ending == nil && ctx.Err() == nil && d.stack != nil {
		d.script.thread.Uncancel() // after endless recursion
		d.sayf("Failed: %v\nThis is its last statement, with the variables as they were before it.", err)
		d.pause()
	}
	return result, errors.Join(context.Cause(ctx), err)
}

func (d *debugger) sayf(format string, args ...any) {
	_, _ = fmt.Fprintf(d.Screen, format+"\n", args...)
}

func (d *debugger) skipping() bool { return d.record > 0 || d.reduces }

// instrument puts a call of the hook before each statement of the script's functions.
func (d *debugger) instrument(file *syntax.File) {
	d.script.builtins[hookName] = starlark.NewBuiltin(hookName, func(*starlark.Thread, *starlark.Builtin, starlark.Tuple, []starlark.Tuple) (starlark.Value, error) {
		return starlark.None, d.reach()
	})
	hooked := func(body []syntax.Stmt) (longer []syntax.Stmt) {
		for _, statement := range body {
			if alone, ok := statement.(*syntax.ExprStmt); ok {
				if _, comment := alone.X.(*syntax.Literal); comment {
					continue
				}
			}
			at, _ := statement.Span()
			d.statements[int(at.Line)] = true
			longer = append(longer, &syntax.ExprStmt{X: &syntax.CallExpr{Fn: &syntax.Ident{NamePos: at, Name: hookName}, Lparen: at, Rparen: at}}, statement)
		}
		if longer == nil {
			return body
		}
		return longer
	}
	var walk func(body []syntax.Stmt) []syntax.Stmt
	walk = func(body []syntax.Stmt) []syntax.Stmt {
		for _, statement := range body {
			switch s := statement.(type) {
			case *syntax.DefStmt:
				s.Body = walk(s.Body)
			case *syntax.ForStmt:
				s.Body = walk(s.Body)
			case *syntax.WhileStmt:
				s.Body = walk(s.Body)
			case *syntax.IfStmt:
				s.True, s.False = walk(s.True), walk(s.False)
			}
		}
		return hooked(body)
	}
	syntax.Walk(file, func(node syntax.Node) bool { // the top level itself is not stepped through
		def, ok := node.(*syntax.DefStmt)
		if ok {
			def.Body = walk(def.Body)
		}
		return !ok
	})
}

// unwind drops the calls that have returned between the last statement and a failure.
func (d *debugger) unwind(err error) {
	failed, ok := errors.AsType[*starlark.EvalError](err)
	if !ok {
		return
	}
	kept := 0
	for _, call := range failed.CallStack {
		if kept < len(d.stack) && call.Name == d.stack[len(d.stack)-1-kept].function {
			kept++
		}
	}
	d.stack = d.stack[len(d.stack)-max(kept, min(len(d.stack), 1)):]
}

// enter is told of each call of map, combine or reduce.
func (d *debugger) enter(phase string, args starlark.Tuple) {
	d.stack, d.about = nil, fmt.Sprintf("%s of the key %s", phase, brief(args[0]))
	if phase == "map" {
		d.records++
		d.about = fmt.Sprintf("map of record %d: %s", d.records, brief(args[0]))
	}
	if phase == "map" && d.records == d.record || phase == "reduce" && (d.reduces || d.record == 1) {
		d.record, d.reduces, d.depth = 0, false, math.MaxInt
	}
	if d.leaving {
		d.depth, d.leaving = math.MaxInt, false
	}
	emit := d.script.emit
	d.script.emit = func(key, value starlark.Value) error {
		switch shown := d.depth > 0 || d.alone; {
		case d.busy:
			return errors.New("an expression cannot emit")
		case shown && value != nil:
			d.sayf("emitted: %s, %s", brief(key), brief(value))
		case shown:
			d.sayf("emitted: %s", brief(key))
		}
		return emit(key, value)
	}
}

// reach is told of each statement before it runs.
func (d *debugger) reach() error {
	if d.busy || d.script.emit == nil {
		return nil
	}
	if d.stack = d.frames(); d.skipping() {
		return nil
	}
	if condition, set := d.breakpoints[d.stack[0].line]; len(d.stack) <= d.depth || set && d.holds(condition) {
		d.pause()
	}
	return d.ending
}

func (d *debugger) holds(condition string) bool {
	if condition == "" {
		return true
	}
	d.frame = 0
	value, err := d.evaluate(condition)
	if err != nil {
		d.sayf("The breakpoint's condition failed: %v", err)
	}
	return err != nil || bool(value.Truth())
}

func brief(value starlark.Value) string {
	const longest = 300
	text := value.String()
	if len(text) > longest {
		return text[:longest] + "…"
	}
	return text
}
