package sandbox

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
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

// crashStarts are how Go's runtime begins its last words.
var crashStarts = []string{"panic: ", "fatal error: ", "SIGQUIT: ", "runtime: ", "runtime/cgo: ", "unexpected fault address"}

// printed reads what a process prints, so that it never blocks on that.
type printed struct {
	marks chan struct{}
	ended chan struct{}

	mu    sync.Mutex
	log   func(string)
	last  string
	crash strings.Builder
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
	if line == protocol.Mark {
		p.last = ""
		p.crash.Reset()
		select {
		case p.marks <- struct{}{}:
		default:
		}
		return
	}
	for _, start := range crashStarts {
		if (p.crash.Len() > 0 || strings.HasPrefix(line, start)) && p.crash.Len() < longestTrace {
			p.crash.WriteString(line + "\n")
			break
		}
	}
	if p.last = line; p.log != nil && p.crash.Len() == 0 {
		p.log(line)
	}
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

// postMortem says why a process has ended without an answer.
func (p *process) postMortem() *kernel.Fault {
	code, crash := p.program.code, p.printed.crash.String()
	fault := &kernel.Fault{Trace: crash}
	fault.Locate(code.Module)
	switch first, _, _ := strings.Cut(crash, "\n"); {
	case p.crowded():
		fault.Message = "the job's code started too many threads"
	case strings.Contains(crash, "out of memory") || strings.Contains(crash, "cannot allocate memory"):
		fault.Message = outOfMemory(p.program.host.memory)
	case strings.Contains(crash, "stack overflow"):
		fault.Message = "the job's code overflowed its stack; look for a function that calls itself without end"
	case crash != "":
		fault.Message = shortened(first)
	case !p.greeted && p.command.ProcessState.Success():
		fault.Where, fault.Message = code.Name, "its main function must call mr.Main; see what 'shoal new job.go' writes"
	case p.printed.last != "":
		fault.Message = fmt.Sprintf("the job's process ended (%v) after it printed: %s", p.command.ProcessState, shortened(p.printed.last))
	default:
		fault.Message = fmt.Sprintf("the job's process ended (%v)", p.command.ProcessState)
	}
	fault.Trace = ""
	return fault
}

func outOfMemory(limit int64) string {
	return fmt.Sprintf("the job's code needs more than the %s of memory that a task has; keep less at once, or raise --memory", humanize.IBytes(uint64(limit)))
}
