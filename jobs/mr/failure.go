package mr

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"runtime/debug"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

// ended unwinds a task or a plan, so that no step need check for errors at each record.
type ended struct{ err error }

// fail ends the task or the plan for a mistake of the job's own.
func fail(err error) {
	fault, made := errors.AsType[*kernel.Fault](err)
	if !made {
		fault = &kernel.Fault{Message: err.Error(), Trace: string(debug.Stack())}
	}
	panic(ended{fault})
}

// failIn is fail for an error that one of the job's functions has returned. Go's errors do
// not say where they were made, so it names the function's first line.
func failIn[F any](fn F, err error) {
	if _, made := errors.AsType[*kernel.Fault](err); !made {
		function := runtime.FuncForPC(reflect.ValueOf(fn).Pointer())
		file, line := function.FileLine(function.Entry())
		err = &kernel.Fault{Message: err.Error(), Trace: fmt.Sprintf("%s\n\t%s:%d\n", function.Name(), file, line)}
	}
	fail(err)
}

// abandon ends the task if the engine has failed it.
func abandon(err error) {
	if err != nil {
		panic(ended{err})
	}
}

func rescue(err *error, module string) {
	switch cause := recover().(type) {
	case nil:
	case ended:
		*err = cause.err
	default:
		*err = &kernel.Fault{Message: fmt.Sprint("panic: ", cause), Trace: string(debug.Stack())}
	}
	if fault, ok := errors.AsType[*kernel.Fault](*err); ok {
		fault.Locate(module)
	}
}
