package mr

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unsafe"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// maxInputs is more than a command line is likely to tell apart.
const maxInputs = 64

// Assume sets the format of the inputs, unless --format gives one. Call it before reading any.
func (p *Plan) Assume(format string) {
	parsed, err := plan.ParseFormat(format)
	if err != nil {
		fail(err)
	} else if p.program.Plan.Code.Format == "" {
		p.format = parsed
	}
}

// Format returns the format that --format or [Plan.Assume] has set.
func (p *Plan) Format() plan.Format { return p.format }

// formatOf returns a format of the given kind, with the user's options if they are for it.
func (p *Plan) formatOf(kind plan.Kind) plan.Format {
	if p.format.Kind == kind {
		return p.format
	}
	return plan.Format{Kind: kind}
}

// anyFormat is formatOf for an input whose records are taken as they are written.
func (p *Plan) anyFormat(input int) plan.Format {
	_, read := p.formats[input]
	p.untyped[input] = p.untyped[input] || !read
	return p.format
}

// read starts a flow. each is called for every batch, and returns how many records it has.
func read[T any](p *Plan, input int, format plan.Format, start func(t *task, emit func(T, None)) (each func() int)) Data[T, None] {
	graph := &p.program.Plan
	if input < 0 || input >= maxInputs {
		fail(fmt.Errorf("inputs are numbered from 0 to %d", maxInputs-1))
	} else if before, read := p.formats[input]; read && before != format {
		fail(fmt.Errorf("input %d is read both as %s and as %s; give it twice", input, before.Kind, format.Kind))
	}
	for p.formats[input] = format; len(graph.Shape.Inputs) <= input; {
		graph.Shape.Inputs = append(graph.Shape.Inputs, plan.Input{})
	}
	stage := plan.Stage{Name: "map", Tasks: graph.Shape.Inputs[input].Splits, Reads: plan.Splits, Input: input}
	return then(flow{plan: p, stage: stage}, inputStep, func(t *task, out *Out[T, None]) {
		each, records := start(t, out.emit), 0
		for t.nextBatch() {
			records += each()
		}
		out.Count(inputCounter, int64(records))
	})
}

func (t *task) nextBatch() bool {
	t.batch, t.text, t.at = kernel.Batch{}, nil, -1
	t.counted, t.lines = 0, 0
	if t.check(); t.sampling && t.textRead >= sampleBytes {
		return false
	}
	batch, err := t.Input.Next()
	if err == io.EOF { //nolint:errorlint // only a bare EOF is an end
		return false
	}
	if abandon(err); t.sampling { // a sample ends on the same record, however the batches fall
		batch, _ = batch.SplitNear(sampleBytes - t.textRead)
	}
	t.batch, t.textRead = batch, t.textRead+len(batch.Text)
	return true
}

// keptText returns the batch as a string, whose substrings are safe to keep.
func (t *task) keptText() string {
	if t.text = t.batch.Text; !t.given {
		t.text = bytes.Clone(t.text)
		if input, ok := t.Input.(kernel.Giver); ok {
			input.GiveAway()
			t.given = true
		}
	}
	return unsafe.String(unsafe.SliceData(t.text), len(t.text))
}

// eachRecord calls fn with the bounds of each record of the batch, and counts them.
func (t *task) eachRecord(fn func(from, to int)) (n int) {
	source, text := t.batch.Source, t.batch.Text
	for t.at = 0; t.at < len(text) || source.Format.Kind == plan.File && n == 0; {
		if source.Format.Kind == plan.Lines {
			end := t.at + bytes.IndexByte(text[t.at:], '\n')
			fn(t.at, end)
			t.at, n = end+1, n+1
			continue
		}
		record, size := source.Cut(text[t.at:])
		if !source.Blank(record) {
			fn(t.at, t.at+len(record))
			n++
		}
		t.at += size
	}
	return n
}

// Lines is the lines of an input, without their endings. If --format gives another format,
// it is those records, as they are written.
//
// Inputs are numbered from 0, in the order of the command line. The last one that a job
// reads takes all the paths that are left.
func (p *Plan) Lines(input int) Data[string, None] {
	return read(p, input, p.anyFormat(input), func(t *task, emit func(string, None)) func() int {
		return func() int {
			text := t.keptText()
			return t.eachRecord(func(from, to int) { emit(text[from:to], None{}) })
		}
	})
}

// ByteLines is [Plan.Lines] without a copy, so they cannot be kept.
func (p *Plan) ByteLines(input int) Data[[]byte, None] {
	return p.byteRecords(input, p.anyFormat(input))
}

// Fixed is an input of records that all have one size, with nothing between them.
func (p *Plan) Fixed(input, size int) Data[[]byte, None] {
	format, err := plan.ParseFormat(fmt.Sprint("fixed:", size))
	if err != nil {
		fail(err)
	}
	return p.byteRecords(input, format)
}

func (p *Plan) byteRecords(input int, format plan.Format) Data[[]byte, None] {
	return read(p, input, format, func(t *task, emit func([]byte, None)) func() int {
		return func() int {
			text := t.batch.Text
			return t.eachRecord(func(from, to int) { emit(text[from:to:to], None{}) })
		}
	})
}

// Text is [Plan.ByteLines] in batches of any size, with one LF after each line. It is for
// steps that scan faster than they could be handed lines.
func (p *Plan) Text(input int) Data[[]byte, None] {
	return read(p, input, p.anyFormat(input), func(t *task, emit func([]byte, None)) func() int {
		if p.program.Plan.Formats[input].Kind == plan.Lines && !t.Tracing {
			return func() int {
				emit(t.batch.Text, None{})
				return t.batch.Lines
			}
		}
		var line []byte
		return func() int {
			return t.eachRecord(func(from, to int) {
				line = append(append(line[:0], t.batch.Text[from:to]...), '\n')
				emit(line, None{})
			})
		}
	})
}

// File is a whole file of the input.
type File struct {
	Name string // within the folder that was given as input, with slashes
	Data []byte
}

// AppendText describes the file.
func (f File) AppendText(dst []byte) ([]byte, error) {
	return fmt.Appendf(dst, "%s (%d bytes)", f.Name, len(f.Data)), nil
}

// Files is an input in which each file is one record.
func (p *Plan) Files(input int) Data[File, None] {
	p.program.Plan.Uses |= UsesFileNames
	return read(p, input, plan.Format{Kind: plan.File}, func(t *task, emit func(File, None)) func() int {
		return func() int {
			return t.eachRecord(func(int, int) { emit(File{t.batch.Source.Name, bytes.Clone(t.batch.Text)}, None{}) })
		}
	})
}

// JSON is an input of JSON Lines, each decoded as encoding/json does.
func JSON[T any](p *Plan, input int) Data[T, None] {
	return read(p, input, plan.Format{Kind: plan.JSONL}, func(t *task, emit func(T, None)) func() int {
		return func() int {
			return t.eachRecord(func(from, to int) {
				var record T
				if err := json.Unmarshal(t.batch.Text[from:to], &record); err != nil {
					fail(&kernel.Fault{Message: fmt.Sprint("the line is not the JSON that the job reads: ", err)})
				}
				emit(record, None{})
			})
		}
	})
}
