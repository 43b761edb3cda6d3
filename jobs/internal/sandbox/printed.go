package sandbox

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/protocol"
)

const (
	longestLine, longestTrace = 4 << 10, 64 << 10
	// markTime is how long to wait for a mark, which a job can keep back.
	markTime = time.Second
)

// crashStatus is what Go's runtime exits with.
const crashStatus = 2

// crashStarts are how Go's runtime begins its last words.
var crashStarts = []string{"panic: ", "fatal error: ", "SIGQUIT: ", "SIGSEGV: ", "runtime: ", "runtime/cgo: ", "unexpected fault address"}

// printed reads what a process prints, so that it never blocks on that.
type printed struct {
	marks chan struct{}
	ended chan struct{}

	mu     sync.Mutex
	log    func(string)
	last   string
	crash  strings.Builder // held back from the log
	traced bool            // the crash has come to its stacks
}

func readPrinted(from io.Reader) *printed {
	p := &printed{marks: make(chan struct{}, 1), ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		lines := bufio.NewReaderSize(from, longestLine)
		for within := false; ; {
			line, more, err := lines.ReadLine()
			if err != nil {
				return
			} else if !within && len(bytes.TrimSpace(line)) > 0 {
				p.take(string(line))
			}
			within = more
		}
	}()
	return p
}

func (p *printed) take(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	starts := slices.ContainsFunc(crashStarts, func(start string) bool { return strings.HasPrefix(line, start) })
	if line == protocol.Mark || starts && !p.traced {
		p.release()
	}
	switch {
	case line == protocol.Mark:
		p.last = ""
		select {
		case p.marks <- struct{}{}:
		default:
		}
		return
	case starts || p.crash.Len() > 0:
		if p.traced = p.traced || strings.HasPrefix(line, "goroutine ") || line == "runtime stack:"; p.crash.Len() < longestTrace {
			p.crash.WriteString(line + "\n")
		}
	case p.log != nil:
		p.log(line)
	}
	p.last = line
}

// release logs what was held back, as the job has only printed words that a crash starts with.
func (p *printed) release() {
	for line := range strings.Lines(p.crash.String()) {
		if p.log != nil {
			p.log(strings.TrimSuffix(line, "\n"))
		}
	}
	p.crash.Reset()
	p.traced = false
}

func (p *printed) sendTo(log func(string)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log = log
}

func (p *printed) awaitMark() {
	patience := time.NewTimer(markTime)
	defer patience.Stop()
	select {
	case <-p.marks:
	case <-p.ended:
	case <-patience.C:
	}
}

// noLine is a frame at an instruction that has no line of its own, as in an empty loop.
var noLine = regexp.MustCompile(`(?m)^\t.*\.go:1 .*$`)

// starved is how Go's runtime, or its race detector, ends when it is refused memory. In places
// the runtime does not check, and faults.
var starved = regexp.MustCompile(`^SIGSEGV: |^(fatal error|runtime): .*(out of memory|cannot allocate memory)|ThreadSanitizer.*(failed to allocate|out of memory)`)

// postMortem says why a process has ended without an answer.
func (p *process) postMortem() *kernel.Fault {
	if !p.printed.traced && p.command.ProcessState.ExitCode() != crashStatus {
		p.printed.release()
	}
	code, crash := p.program.code, p.printed.crash.String()
	fault := &kernel.Fault{Trace: noLine.ReplaceAllString(crash, "")}
	fault.Locate(code.Module)
	switch first, _, _ := strings.Cut(crash, "\n"); {
	case p.excess.Load() != nil:
		fault.Message = *p.excess.Load()
	case starved.MatchString(cmp.Or(first, p.printed.last)):
		fault.Message = outOfMemory(p.program.host.memory)
	case first == "fatal error: stack overflow":
		fault.Message = "the job's code overflowed its stack; look for a function that calls itself without end"
	case crash != "":
		fault.Message = kernel.Brief(first)
	case !p.greeted.Load() && p.command.ProcessState.Success():
		fault.Where, fault.Message = code.Name, "its main function must call mr.Main; see what 'shoal new job.go' writes"
	case p.printed.last != "":
		fault.Message = fmt.Sprintf("the job's process ended (%v) after it printed: %s", p.command.ProcessState, kernel.Brief(p.printed.last))
	default:
		fault.Message = fmt.Sprintf("the job's process ended (%v)", p.command.ProcessState)
	}
	fault.Trace = ""
	return fault
}

func outOfMemory(limit int64) string {
	return fmt.Sprintf("the job's code needs more than the %s of memory that a task has; keep less at once, or raise --memory, in a cluster that of 'shoal up'", humanize.IBytes(uint64(limit)))
}
