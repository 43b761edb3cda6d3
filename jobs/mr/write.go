package mr

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/shoalmr/shoal/jobs/internal/printing"
	"github.com/shoalmr/shoal/jobs/plan"
)

// writeBytes of output are gathered for each write.
const writeBytes = 256 << 10

var writeBuffers = sync.Pool{New: func() any { return new([writeBytes + 1<<12]byte) }}

// Named sends what is written of the data to a folder of that name within the output. A job
// may write any number of outputs that are named differently.
func (in Data[K, V]) Named(name string) Data[K, V] {
	in.folder = name
	return in
}

// OutputFormat returns what --output-format has asked for, or "".
func (p *Plan) OutputFormat() string { return p.program.Plan.Code.Output }

// Write makes the pairs the job's output: one to a line, with tabs between the key, the value
// and the fields of those that are structs. --output-format may choose another format.
//
// Pairs that were never shuffled stay in the order of the input: in a part for
// each split, or in as many parts as the job was given reducers.
func (in Data[K, V]) Write() { in.WriteAs("lines") }

// WriteCSV is [Data.Write] as CSV, with a header in each part. Unless columns are given, they
// are "key" and "value", or the names or `csv` tags of their fields.
func (in Data[K, V]) WriteCSV(columns ...string) { in.WriteAs("csv", columns...) }

// WriteJSON is [Data.WriteCSV] as JSON Lines, with an object for each pair. A record that is
// not a struct is written as it is.
func (in Data[K, V]) WriteJSON(columns ...string) { in.WriteAs("jsonl", columns...) }

// WriteAs is [Data.Write] in any format that --output-format takes, such as "csv:semicolon".
// "fixed:N" puts nothing between or after the fields, which must make up N bytes.
func (in Data[K, V]) WriteAs(format string, columns ...string) {
	in.unpartitioned("Write")
	graph := &in.plan.program.Plan
	if graph.Code.Output != "" {
		format = graph.Code.Output
	}
	parsed, err := plan.ParseFormat(format)
	if err != nil {
		fail(err)
	} else if parsed.Kind == plan.File {
		fail(errors.New("only a job that names its files can write the format file"))
	}
	graph.Headed = parsed.Kind == plan.CSV && !parsed.NoHeader
	lines := printed[K, V]{in, parsed, named[K, V](parsed, columns)}.each
	if in.stage.Reads == plan.Splits && graph.Shape.Reducers != 0 {
		in.flow, lines = gather(in.flow, lines)
	}
	in.stage.Writes, in.stage.Folder, in.stage.Verbatim = plan.Files, in.folder, in.lines && parsed.Kind == plan.Lines
	if in.stage.Verbatim {
		in.stage.Sum = in.sum
	}
	in.plan.add(in.flow, func(t *task) {
		if in.stage.Verbatim && !t.Tracing {
			t.writePart(verbatimLines(in.sum))
		} else {
			t.writePart(lines)
		}
	})
}

func (t *task) writePart(lines func(*task, *lineWriter)) {
	buffer := writeBuffers.Get().(*[writeBytes + 1<<12]byte)
	defer writeBuffers.Put(buffer)
	out := &lineWriter{text: buffer[:0], limit: writeBytes, flush: func(text []byte, _ bool) {
		_, err := t.Output.Write(text)
		abandon(err)
	}}
	lines(t, out)
	out.pass(false)
	(&Task{running: t}).Count(outputCounter, out.lines)
}

// named returns a pair's columns under the names that the job has given.
func named[K, V any](format plan.Format, names []string) []column {
	columns := columnsOf[K, V]()
	key := reflect.TypeFor[K]()
	switch {
	case len(names) == 0 && len(columns) == 1 && format.Kind == plan.JSONL && (key.Kind() != reflect.Struct || printsItself(key)):
		columns[0].name = ""
	case len(names) > 0 && key == reflect.TypeFor[Row]():
		fail(errors.New("a Row is written under its own file's header; to name its columns, emit a struct"))
	case len(names) > 0 && len(names) != len(columns):
		fail(fmt.Errorf("the output has %d columns, and %d names are given for them", len(columns), len(names)))
	}
	for i, name := range names {
		columns[i].name = name
	}
	for i, c := range columns {
		if format.Kind == plan.JSONL && slices.ContainsFunc(columns[:i], func(other column) bool { return other.name == c.name }) {
			fail(fmt.Errorf("the output has two columns called %q; give them all names", c.name))
		}
	}
	return columns
}

// lineWriter gathers a task's lines, and passes them on once they reach a limit.
type lineWriter struct {
	text  []byte
	limit int
	lines int64
	flush func(text []byte, header bool)
}

func (w *lineWriter) pass(header bool) {
	if len(w.text) > 0 {
		w.flush(w.text, header)
	}
	w.text = w.text[:0]
}

func (w *lineWriter) ended() {
	if w.lines++; len(w.text) >= w.limit {
		w.pass(false)
	}
}

type printed[K, V any] struct {
	in      Data[K, V]
	format  plan.Format
	columns []column
}

func (p printed[K, V]) each(t *task, w *lineWriter) {
	if verbatim := p.verbatim(w); verbatim != nil {
		p.in.feed(t, verbatim)
		return
	}
	cellsOf, printer := cellsOf[K, V](p.columns), printing.Printer{Format: p.format}
	p.in.feed(t, func(key K, value V) {
		cells := cellsOf(key, value)
		if w.lines == 0 {
			w.text = printer.Start(w.text, cells)
			w.pass(true)
		}
		text, err := printer.AppendLine(w.text, cells)
		if size := len(text) - len(w.text); err == nil && p.format.Kind == plan.Fixed && size != p.format.Size {
			err = fmt.Errorf("a record of %d bytes cannot be written as fixed:%d", size, p.format.Size)
		}
		if w.text = text; err != nil {
			fail(err)
		}
		w.ended()
	})
}

// verbatim returns nil unless the records are lines already.
func (p printed[K, V]) verbatim(w *lineWriter) (emit func(K, V)) {
	if p.format.Kind != plan.Lines {
		return nil
	}
	if emit, _ = any(func(line string, _ None) { w.text = append(append(w.text, line...), '\n'); w.ended() }).(func(K, V)); emit == nil {
		emit, _ = any(func(line []byte, _ None) { w.text = append(append(w.text, line...), '\n'); w.ended() }).(func(K, V))
	}
	return emit
}

// gather moves lines into the wanted number of parts. They all have one key, so the stable
// sort leaves them in order, behind the headers, whose key is empty.
func gather(f flow, lines func(*task, *lineWriter)) (flow, func(*task, *lineWriter)) {
	parts, lineKey := f.plan.program.Plan.Shape.Reducers, []byte{0}
	f.stage.Positional = true
	gathered := f.shuffle(parts, func(t *task) {
		part := share(int64(t.Index), int64(f.stage.Tasks), parts)
		lines(t, &lineWriter{flush: func(text []byte, header bool) {
			if header {
				t.Shuffle.Add(part, nil, text)
			} else {
				t.Shuffle.Add(part, lineKey, text)
			}
		}})
	})
	return gathered, func(t *task, w *lineWriter) {
		for t.nextRecord() {
			switch {
			case len(t.Sorted.Key) > 0:
				w.text = append(w.text, t.Sorted.Value...)
				w.ended()
			case len(w.text) == 0:
				w.text = append(w.text, t.Sorted.Value...)
			case string(w.text) != string(t.Sorted.Value):
				fail(fmt.Errorf("one part cannot have both the columns %q and %q; leave out --reducers", w.text, t.Sorted.Value))
			}
		}
	}
}

// WriteFiles makes each pair a file of the output: its key is the file's path, with slashes,
// and its value the content. No two may have the same path.
func WriteFiles[V ~string | ~[]byte](in Data[string, V]) {
	if format := in.plan.program.Plan.Code.Output; format != "" && format != "file" && format != "files" {
		fail(fmt.Errorf("the job writes files that it names, and cannot take --output-format %s", format))
	}
	in.unpartitioned("WriteFiles")
	in.stage.Writes, in.stage.Folder, in.stage.Naming = plan.Files, in.folder, true
	in.plan.add(in.flow, func(t *task) {
		counters := Task{running: t}
		in.feed(t, func(name string, content V) {
			if err := plan.CheckName(name); err != nil {
				fail(err)
			}
			abandon(t.Output.Create(name))
			_, err := t.Output.Write([]byte(content))
			abandon(err)
			counters.Count(outputCounter, 1)
		})
	})
}
