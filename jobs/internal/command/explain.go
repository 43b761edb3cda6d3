package command

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shoalmr/shoal/blocks/rows"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/warden"
)

// explain says why a command has failed.
func (p *process) explain(exit warden.Exit) error {
	advice := p.diagnose()
	switch {
	case errors.Is(exit.Err, exec.ErrNotFound):
		return p.fault("cannot start", fmt.Sprintf("there is no program %q in the task's folder or on the PATH; install it, or ship it with %s", p.step.Args[0], p.Advice.Ship))
	case exit.Err != nil && advice == "":
		return p.fault("cannot run", exit.Err.Error())
	case exit.Err != nil:
		return p.fault("cannot start", advice)
	case exit.Signal == "killed":
		return p.fault("was killed", "the machine may have run out of memory")
	case exit.Signal != "":
		return p.fault("ended with the signal "+exit.Signal, "")
	case advice != "":
	case exit.Code == 1 && len(p.stderr.tail) == 0 && strings.Contains(p.step.Text, "grep"):
		advice = "grep does so when it finds nothing; " + p.Advice.AnyExit
	case bytes.Contains(p.stderr.tail, []byte("No such file")) || bytes.Contains(p.stderr.tail, []byte("not found")):
		advice = "it runs in a new folder, which has only the files given with " + p.Advice.Ship
	}
	return p.fault(fmt.Sprint("exited with status ", exit.Code), advice)
}

// explainAbort adds to the engine's word of a hang.
func (p *process) explainAbort(cause error) error {
	if _, hangs := errors.AsType[*kernel.Fault](cause); !hangs {
		return cause
	}
	if p.exited {
		return p.fault(fmt.Sprint("has ended, but left processes that have worked without printing for ", p.task.Attempt.Timeout), "have it end them, or raise "+p.Advice.Timeout)
	}
	return p.fault(fmt.Sprint("has neither read nor printed for ", p.task.Attempt.Timeout), "if it is only slow, have it report on stderr, or raise "+p.Advice.Timeout)
}

func (p *process) fault(what, advice string) error {
	const longest = 100
	text := p.step.Text
	if len(text) > longest {
		text = strings.ToValidUTF8(text[:longest], "") + "…"
	}
	message := fmt.Sprintf("the %s `%s` %s", p.role, text, what)
	if p.file != "" {
		message += " on " + p.file
	}
	if advice != "" {
		message += " (" + advice + ")"
	}
	if end := p.stderr.end(); end != "" {
		message += "; its stderr ends: " + strings.ReplaceAll(end, p.work()+string(filepath.Separator), "")
	}
	return &kernel.Fault{Message: message}
}

// diagnose looks at the first line of each script that the command runs as a program.
func (p *process) diagnose() string {
	programs := p.step.Args[:min(len(p.step.Args), 1)]
	if programs == nil {
		for simple := range strings.FieldsFuncSeq(p.step.Text, func(r rune) bool { return strings.ContainsRune("|&;(\n", r) }) {
			words := strings.Fields(simple)
			if i := slices.IndexFunc(words, func(word string) bool { return !strings.Contains(word, "=") }); i >= 0 {
				programs = append(programs, strings.Trim(words[i], `"'`))
			}
		}
	}
	for _, program := range programs {
		if path, found := p.find(program); found {
			if advice := p.checkScript(filepath.Base(path), head(path)); advice != "" {
				return advice
			}
		}
	}
	return ""
}

func (p *process) checkScript(name string, start []byte) string {
	first, _, _ := strings.Cut(string(start), "\n")
	line, marked := strings.CutPrefix(first, "#!")
	words := strings.Fields(line)
	switch {
	case strings.HasPrefix(first, rows.Mark+"#!"):
		return name + " has a byte-order mark before its #!; save it as UTF-8 without one"
	case !marked && isText(start) && filepath.Ext(name) != ".sh":
		return name + " has no #! line, so the shell ran it; add one, or put its interpreter before it in the command"
	case !marked || len(words) == 0:
		return ""
	case strings.Contains(line, "\r"):
		return name + " has Windows line ends, so its #! line ends with CRLF and names no program; convert it, as dos2unix does"
	case filepath.Base(words[0]) == "env" && len(words) == 2:
		words = words[1:]
	}
	if _, found := p.find(words[0]); !found {
		return fmt.Sprintf("the #! line of %s names the interpreter %s, which this machine lacks; install it, or name another", name, words[0])
	}
	return ""
}

// head returns the start of a file, or nothing.
func head(path string) []byte {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer closeFiles(f)
	start, _ := io.ReadAll(io.LimitReader(f, 256)) // running it has said what is wrong
	return start
}

func isText(start []byte) bool { return len(start) > 0 && bytes.IndexByte(start, 0) < 0 }

func lacksInterpreter(path string) bool {
	start := head(path)
	return isText(start) && !bytes.HasPrefix(start, []byte("#!"))
}
