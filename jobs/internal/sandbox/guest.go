package sandbox

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"syscall"
	"time"

	"github.com/shoalmr/shoal/jobs/internal/protocol"
	"github.com/shoalmr/shoal/jobs/internal/star"
	"github.com/shoalmr/shoal/jobs/plan"
)

// processName is a job's process's first argument, and is what ps shows.
const processName = "shoal-job"

// A job's heap is mostly garbage, so the collector waits until it has grown by this percentage.
const garbagePercent = 200

func init() {
	if len(os.Args) != 4 || os.Args[0] != processName {
		return
	}
	memory, err := strconv.ParseInt(os.Args[3], 10, 64)
	switch target, path := plan.Target(os.Args[1]), os.Args[2]; {
	case err != nil:
	case target == plan.Script:
		err = serveScript(memory)
	case target == plan.Wasm:
		err = serveWasm(path, memory)
	default:
		err = becomeNative(path, memory)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// environment is all that a Go job is told of its surroundings.
func environment(memory int64) []string {
	return []string{protocol.Variable + "=1", "GOMAXPROCS=1", fmt.Sprint("GOGC=", garbagePercent), fmt.Sprint("GOMEMLIMIT=", memory/8*5), "TZ=UTC"}
}

func serveScript(memory int64) error {
	runtime.GOMAXPROCS(1) // its slot is one core
	debug.SetGCPercent(garbagePercent)
	debug.SetMemoryLimit(memory + memory/4)
	time.Local = time.UTC
	if err := limitData(2 * memory); err != nil {
		return err
	}
	script := star.New()
	go mind(script, memory)
	go endWithParent()
	served := make(chan error)
	go func() { // off the main thread, which initialization keeps to itself
		served <- protocol.Serve(script.Compile)
	}()
	return <-served
}

// mind interrupts a script that hangs or keeps too much memory, so that it can say where. One
// that goes on taking it, within a built-in function, is ended.
func mind(script *star.Script, memory int64) {
	quit := make(chan os.Signal, 1)
	signal.Notify(quit, syscall.SIGQUIT)
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}}
	for check := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-quit:
			script.Interrupt("it hangs")
		case <-check:
			if metrics.Read(samples); samples[1].Value.Uint64() > 2*uint64(memory) {
				fmt.Fprintln(os.Stderr, "fatal error: out of memory")
				os.Exit(crashStatus)
			} else if samples[0].Value.Uint64() > uint64(memory) {
				script.Interrupt(outOfMemory(memory))
			}
		}
	}
}
