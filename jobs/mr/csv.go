package mr

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/shoalmr/shoal/blocks/rows"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Row is a row of a CSV file.
type Row struct {
	Fields []string
	header *header
}

type header struct {
	file  string
	names []string
	found map[string]int // the names that have been looked up
}

// Columns returns the names in the header of the row's file.
func (r Row) Columns() []string { return slices.Clone(r.header.names) }

// Get returns the field in a column, and fails the task if there is no such column. Case,
// spaces, hyphens and underscores count only where two names would otherwise be the same.
func (r Row) Get(column string) string {
	field, ok := r.Lookup(column)
	if !ok {
		fail(r.header.lacks(column))
	}
	return field
}

// Lookup is [Row.Get] for a column that a file may lack.
func (r Row) Lookup(column string) (field string, ok bool) {
	if i := r.header.index(column); i >= 0 {
		return r.Fields[i], true
	}
	return "", false
}

// AppendText appends the fields with tabs between them.
func (r Row) AppendText(dst []byte) ([]byte, error) {
	return append(dst, strings.Join(r.Fields, "\t")...), nil
}

func (h *header) index(column string) int {
	i, known := h.found[column]
	if known {
		return i
	}
	same := func(name string) bool { return name == column }
	if !slices.ContainsFunc(h.names, same) {
		same = func(name string) bool { return loosely(name) == loosely(column) }
	}
	if i = slices.IndexFunc(h.names, same); i >= 0 && slices.ContainsFunc(h.names[i+1:], same) {
		fail(fmt.Errorf("%s has two columns called %q; rename one", h.file, column))
	}
	h.found[column] = i
	return i
}

func loosely(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

func (h *header) lacks(column string) error {
	if len(h.names) == 0 {
		return fmt.Errorf("there is no column %q, as %s is read without a header", column, h.file)
	}
	return fmt.Errorf("there is no column %q; the header has %s", column, kernel.Quote(strings.Join(h.names, ", ")))
}

// Rows is an input of CSV files. Each file's delimiter and header are its own, and empty
// rows and titles above the header are left out.
func (p *Plan) Rows(input int) Data[Row, None] {
	p.untyped[input] = false
	return read(p, input, p.formatOf(plan.CSV), func(t *task, emit func(Row, None)) func() int {
		r := rowReader{task: t}
		return func() int { return r.each(emit) }
	})
}

type rowReader struct {
	*task
	source *kernel.Source
	header *header
	padded bool
	spare  []string // never reused, so that rows are safe to keep
}

func (r *rowReader) each(emit func(Row, None)) (n int) {
	if s := r.batch.Source; s != r.source {
		r.source, r.header = s, &header{file: s.File, found: map[string]int{}}
		if r.padded = rows.Padded(string(s.Header), s.Format.Delimiter); r.padded {
			r.header.names, _ = rows.AppendPadded(nil, string(s.Header), s.Format.Delimiter)
		} else if s.Header != nil {
			r.header.names, _ = rows.AppendFields(nil, string(s.Header), s.Format.Delimiter)
		}
	}
	text, size := r.keptText(), 0
	for r.at = 0; r.at < len(text); r.at += size {
		if cap(r.spare) < max(len(r.header.names), 64) {
			r.spare = make([]string, 0, 4096+len(r.header.names))
		}
		var fields []string
		fields, size = rows.AppendFields(r.spare, text[r.at:], r.source.Format.Delimiter)
		if r.padded {
			fields = r.unpadded(text[r.at : r.at+size])
		}
		if rows.Merged(text[r.at:r.at+size], r.source.Format.Delimiter) {
			fail(&kernel.Fault{Message: "a quote opens a field that runs over several lines, and ends within another; mend the quotes, or read the file as lines"})
		}
		if r.spare = fields[len(fields):]; !r.source.Blank(r.text[r.at : r.at+size]) {
			emit(Row{slices.Clip(r.fitted(fields)), r.header}, None{})
			n++
		}
	}
	return n
}

func (r *rowReader) unpadded(row string) []string {
	fields, size := rows.AppendPadded(r.spare, row, r.source.Format.Delimiter)
	if size != len(row) || strings.ContainsAny(fields[len(fields)-1], "\r\n") && strings.Count(row, `"`)%2 == 1 {
		fail(&kernel.Fault{Message: "a space before a quote leaves it unclear where the row ends; remove the spaces after the delimiters"})
	}
	return fields
}

// fitted forgives empty fields at the end of a row, or of the header.
func (r *rowReader) fitted(fields []string) []string {
	names := r.header.names
	if len(fields) == len(names) || names == nil {
		return fields
	}
	filled := func(field string) bool { return strings.TrimSpace(field) != "" }
	if common := min(len(fields), len(names)); slices.ContainsFunc(fields[common:], filled) || slices.ContainsFunc(names[common:], filled) {
		fail(&kernel.Fault{Message: fmt.Sprintf("the row has %d fields and the header %s has %d; mend the row, or name the file's layout as in --format csv:semicolon or csv:noheader",
			len(fields), kernel.Quote(strings.TrimRight(string(r.source.Header), "\r\n")), len(names))})
	}
	return append(slices.Clip(fields), make([]string, max(len(names)-len(fields), 0))...)[:len(names)]
}

// CSV is [Plan.Rows] with each row in a struct. An exported field takes the column of its name,
// or of its `csv:"NAME"` tag, or in a file without a header the column at its position. It may be a
// string, number, boolean, time.Time or encoding.TextUnmarshaler. If it is a pointer to one, its
// column may be empty or missing.
func CSV[T any](p *Plan, input int) Data[T, None] {
	targets, in := csvTargets(reflect.TypeFor[T]()), p.Rows(input)
	return Data[T, None]{flow: in.flow, feed: func(t *task, emit func(T, None)) {
		var (
			record, blank T
			current       *header
		)
		into, columns := reflect.ValueOf(&record).Elem(), make([]int, len(targets))
		in.feed(t, func(row Row, _ None) {
			if row.header != current {
				for i, target := range targets {
					if columns[i] = row.header.index(target.column); row.header.names == nil {
						columns[i] = i
					}
				}
			}
			current, record = row.header, blank
			for i, target := range targets {
				target.fill(into, row, columns[i])
			}
			emit(record, None{})
		})
	}}
}

// csvTarget is a struct's field that takes a column.
type csvTarget struct {
	field    int
	column   string
	optional bool
	parse    parser
}

func csvTargets(t reflect.Type) (targets []csvTarget) {
	if t.Kind() == reflect.Struct {
		for i := range t.NumField() {
			if f := t.Field(i); f.IsExported() && columnName(f) != "-" {
				targets = append(targets, csvTarget{i, columnName(f), f.Type.Kind() == reflect.Pointer, parserOf(f.Type)})
			}
		}
	}
	if len(targets) == 0 {
		fail(fmt.Errorf("rows cannot be read into %v; use a struct with exported fields, or p.Rows", t))
	}
	return targets
}

func (c *csvTarget) fill(record reflect.Value, row Row, column int) {
	if column < 0 || column >= len(row.Fields) {
		if !c.optional {
			fail(&kernel.Fault{Message: row.header.lacks(c.column).Error()})
		}
	} else if err := c.parse(record.Field(c.field), row.Fields[column]); err != nil {
		fail(&kernel.Fault{Message: fmt.Sprintf("the column %s: %v", c.column, err)})
	}
}
