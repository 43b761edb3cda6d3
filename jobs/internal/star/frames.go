package star

import (
	"reflect"
	"slices"

	"go.starlark.net/starlark"
)

// frame is a call of one of the script's functions.
type frame struct {
	function string
	level    int // in the interpreter's stack, from its outer end
	line     int
	names    []string // of the locals, in order
	locals   starlark.StringDict
}

func (d *debugger) frames() (stack []frame) {
	const fresh = 20 // calls further out cannot have changed since the last statement
	thread := d.script.thread
	for depth := range thread.CallStackDepth() {
		if len(stack) == fresh {
			level := stack[fresh-1].level
			if outer := slices.IndexFunc(d.stack, func(f frame) bool { return f.level == level }); outer >= 0 {
				return append(stack, d.stack[outer+1:]...)
			}
		}
		live := thread.DebugFrame(depth)
		fn, ok := live.Callable().(*starlark.Function)
		if !ok {
			continue
		}
		f := frame{function: fn.Name(), level: thread.CallStackDepth() - depth, line: int(live.Position().Line), locals: starlark.StringDict{}}
		add := func(binding starlark.Binding, value starlark.Value) {
			if value = uncell(value); value != nil && !f.locals.Has(binding.Name) {
				f.names, f.locals[binding.Name] = append(f.names, binding.Name), value
			}
		}
		for i := range live.NumLocals() {
			add(live.Local(i))
		}
		for i := range fn.NumFreeVars() {
			add(fn.FreeVar(i))
		}
		stack = append(stack, f)
	}
	return stack
}

// uncell opens the box in which the interpreter keeps a local that an inner function uses.
func uncell(value starlark.Value) starlark.Value {
	if value == nil || value.Type() != "cell" {
		return value
	}
	return *(*starlark.Value)(reflect.ValueOf(value).UnsafePointer()) // its one field, which has no accessor
}
