package star

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.starlark.net/starlark"
)

const help = `step, s               run one statement, going into calls
next, n               run one statement, going over calls
out, o                run until this function has returned
continue, c           run to the next breakpoint, or the end
record [N], r         go to the map of record N, back or forth, or of the next
reduce                skip to the next call of reduce
break LINE [if EXPR]  set a breakpoint; b alone lists them
clear [LINE]          remove one, or all
stack, bt             show the calls that led here; up and down choose one
locals                show the variables
print EXPR, p         evaluate an expression; so does anything that is no command
list, l               show the code around here
quit, q               stop
An empty line repeats the last command.`

var shortCommands = map[string]string{
	"s": "step", "n": "next", "o": "out", "c": "continue", "r": "record", "b": "break", "bt": "stack", "where": "stack",
	"p": "print", "l": "list", "q": "quit", "exit": "quit", "h": "help", "?": "help",
}

// pause obeys commands until one lets the script go on. Their end is a quit.
func (d *debugger) pause() {
	if d.frame = 0; d.about != "" {
		d.sayf("== %s", d.about)
		d.about = ""
	}
	d.showPlace()
	for {
		_, _ = fmt.Fprint(d.Screen, "(debug) ")
		line := "quit"
		if d.commands.Scan() {
			line = cmp.Or(strings.TrimSpace(d.commands.Text()), d.last)
		}
		if d.last = line; d.Echo {
			d.sayf("%s", line)
		}
		command, argument, _ := strings.Cut(line, " ")
		command, argument = cmp.Or(shortCommands[command], command), strings.TrimSpace(argument)
		if d.move(command, argument) {
			return
		}
		d.look(command, argument, line)
	}
}

// move reports whether the command is one that lets the script go on.
func (d *debugger) move(command, argument string) bool {
	if command == "record" {
		n, err := strconv.Atoi(cmp.Or(argument, strconv.Itoa(d.records+1)))
		if err != nil || n < 1 {
			return false
		} else if d.record, d.depth = n, 0; n <= d.records {
			d.ending = errRestart
		}
		return true
	}
	depths := map[string]int{"step": math.MaxInt, "next": len(d.stack) - d.frame, "out": max(len(d.stack)-d.frame-1, 0), "continue": 0, "reduce": 0, "quit": 0}
	depth, moves := depths[command]
	if !moves || argument != "" {
		return false
	}
	if d.depth, d.reduces, d.leaving = depth, command == "reduce", command == "out"; command == "quit" {
		d.ending = errQuit
	}
	return true
}

func (d *debugger) look(command, argument, line string) {
	switch here := d.stack[d.frame]; command {
	case "":
	case "help":
		d.sayf("%s", help)
	case "record":
		d.sayf("Records are numbered from 1.")
	case "break":
		d.setBreakpoint(argument)
	case "clear":
		maps.DeleteFunc(d.breakpoints, func(line int, _ string) bool { return argument == "" || argument == strconv.Itoa(line) })
		d.setBreakpoint("")
	case "stack":
		for i, f := range d.stack {
			d.sayf("%s %s:%d in %s", pointer(i == d.frame), d.script.name, f.line, f.function)
		}
	case "up", "down":
		d.frame = min(max(d.frame+map[string]int{"up": 1, "down": -1}[command], 0), len(d.stack)-1)
		d.showPlace()
	case "locals":
		for _, name := range here.names {
			d.sayf("%s = %s", name, brief(here.locals[name]))
		}
	case "list":
		for n := max(here.line-5, 1); n <= min(here.line+5, len(d.script.lines)); n++ {
			d.sayf("%s %3d  %s", pointer(n == here.line), n, d.script.lines[n-1])
		}
	case "print":
		d.print(argument)
	default:
		d.print(line)
	}
}

func pointer(here bool) string {
	if here {
		return ">"
	}
	return " "
}

func (d *debugger) showPlace() {
	here := d.stack[d.frame]
	d.sayf("%s:%d in %s: %s", d.script.name, here.line, here.function, strings.TrimSpace(d.script.lines[here.line-1]))
}

func (d *debugger) setBreakpoint(argument string) {
	place, condition, _ := strings.Cut(argument, " if ")
	line, _ := strconv.Atoi(strings.TrimPrefix(place, d.script.name+":"))
	if fn, ok := d.script.globals[place].(*starlark.Function); ok {
		for line = int(fn.Position().Line); !d.statements[line] && line < len(d.script.lines); {
			line++
		}
	}
	if argument != "" && !d.statements[line] {
		d.sayf("There is no statement of a function at %s; give a line's number or a function's name.", place)
		return
	} else if argument != "" {
		d.breakpoints[line] = condition
	}
	if len(d.breakpoints) == 0 {
		d.sayf("There are no breakpoints.")
	}
	for _, line := range slices.Sorted(maps.Keys(d.breakpoints)) {
		d.sayf("breakpoint at %s:%d%s", d.script.name, line, strings.TrimSuffix(" if "+d.breakpoints[line], " if "))
	}
}

func (d *debugger) print(expression string) {
	if value, err := d.evaluate(expression); err != nil {
		d.sayf("%s (type help for the commands)", d.script.explain(err).Message)
	} else {
		d.sayf("%s", value)
	}
}

func (d *debugger) evaluate(expression string) (starlark.Value, error) {
	d.busy = true
	defer func() { d.busy = false }()
	defer d.script.thread.Uncancel() // should it recurse without end
	known := maps.Clone(d.script.builtins)
	maps.Copy(known, d.script.globals)
	maps.Copy(known, d.stack[d.frame].locals)
	return starlark.EvalOptions(dialect, d.script.thread, "expression", expression, known)
}
