package mr

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/shoalmr/shoal/jobs/internal/protocol"
	"github.com/shoalmr/shoal/jobs/internal/rehearse"
	"github.com/shoalmr/shoal/jobs/plan"
)

// maxStack makes endless recursion show as that, and not as a want of memory.
const maxStack = 32 << 20

// Main is the body of a job's main function. It does not return.
func Main(job func(*Plan)) {
	debug.SetMaxStack(maxStack)
	compile := func(code plan.Code, shape plan.Shape, readFile func(string) ([]byte, error)) (*Program, error) {
		return Compile(job, code, shape, readFile)
	}
	var err error
	switch {
	case os.Getenv(rehearse.Variable) != "":
		err = rehearse.Main(os.Getenv(rehearse.Variable), compile)
	case os.Getenv(protocol.Variable) != "":
		err = protocol.Serve(compile)
	default:
		err = errors.New("this is a job for Shoal; run it with 'shoal run', or try it with 'shoal try'")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}
