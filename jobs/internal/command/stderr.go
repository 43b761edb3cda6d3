package command

import (
	"bufio"
	"bytes"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

const (
	longestLine = 4 << 10 // the rest of one is only kept in the tail
	// An error quotes so much of the end of stderr.
	tailBytes, tailLines = 600, 6
	// statusEvery bounds how often a status is passed on.
	statusEvery = 200 * time.Millisecond
)

// report is what a command says on stderr.
type report struct {
	tail   []byte
	status string
	said   time.Time
}

// read takes all, so that the command never blocks on its stderr.
func (r *report) read(p *process, stderr io.Reader) error {
	counter, status := []byte(p.Reporter+"counter:"), []byte(p.Reporter+"status:")
	defer func() {
		if r.status != "" {
			p.task.Attempt.Say(r.status)
		}
	}()
	lines := bufio.NewReaderSize(stderr, 16*longestLine)
	for within := false; ; {
		line, more, err := lines.ReadLine()
		switch {
		case err != nil:
			return nil // the exit status says how the command has fared
		case within:
			r.keep(line, more)
		case bytes.HasPrefix(line, counter):
			if err := p.count(string(line[len(counter):])); err != nil {
				return err
			}
		case bytes.HasPrefix(line, status):
			if r.status = string(bytes.TrimSpace(line[len(status):])); time.Since(r.said) >= statusEvery {
				p.task.Attempt.Say(r.status)
				r.status, r.said = "", time.Now()
			}
		case len(bytes.TrimSpace(line)) > 0:
			p.task.Log(string(line[:min(len(line), longestLine)]))
			r.keep(line, more)
		}
		within = more
	}
}

func (r *report) keep(text []byte, unended bool) {
	if len(r.tail) > longestLine {
		r.tail = r.tail[:copy(r.tail, r.tail[len(r.tail)-tailBytes:])]
	}
	if r.tail = append(r.tail, text[max(len(text)-tailBytes, 0):]...); !unended {
		r.tail = append(r.tail, '\n')
	}
}

// end returns the last lines, as one.
func (r *report) end() string {
	lines := strings.Split(strings.TrimSpace(string(r.tail[max(len(r.tail)-tailBytes, 0):])), "\n")
	for i := range lines {
		lines[i] = strings.ToValidUTF8(strings.TrimSpace(lines[i]), "\uFFFD")
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.Trim(line, "^~") == "" }) // they point into the line above
	return strings.Join(lines[max(len(lines)-tailLines, 0):], " | ")
}

// count adds GROUP,NAME,N to the counter "GROUP,NAME".
func (p *process) count(text string) error {
	text = strings.TrimSpace(text)
	comma := strings.LastIndexByte(text, ',')
	n, err := strconv.ParseInt(text[comma+1:], 10, 64)
	if err != nil || strings.Count(text, ",") != 2 {
		p.task.Log("warning: a counter reads GROUP,NAME,INTEGER, so this one is left out: " + text[:min(len(text), longestLine)])
		return nil //nolint:nilerr // as in Hadoop
	}
	counters := p.task.Counters
	before := len(counters)
	if counters[strings.ToValidUTF8(text[:comma], "\uFFFD")] += n; len(counters) > before {
		if err := kernel.CheckCounters(counters); err != nil {
			return fault.Errorf(fault.Invalid, "the %s sets too many counters, or one with too long a name: %v", p.role, err)
		}
	}
	return nil
}
