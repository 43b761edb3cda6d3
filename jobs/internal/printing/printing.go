// Package printing writes the lines of an output from their cells, as text, CSV or
// JSON Lines. It imports only the standard library and what jobs are built with.
package printing

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/shoalmr/shoal/blocks/rows"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Cells is a record that is being printed.
type Cells interface {
	Len() int
	Name(i int) string
	AppendText(dst []byte, i int) ([]byte, error)
	AppendJSON(dst []byte, i int) ([]byte, error)
}

// Printer prints records in one format.
type Printer struct {
	plan.Format
	columns []string // of the header
	cell    []byte
}

// Start appends the line that goes before the first record, if the format has one.
func (p *Printer) Start(dst []byte, first Cells) []byte {
	if p.Kind != plan.CSV || p.NoHeader {
		return dst
	}
	p.columns = names(first)
	for i, name := range p.columns {
		dst = p.appendField(dst, i, []byte(cmp.Or(name, "key")))
	}
	return append(dst, '\n')
}

func names(cells Cells) (all []string) {
	for i := range cells.Len() {
		all = append(all, cells.Name(i))
	}
	return all
}

// find returns which cell goes under a column of the header.
func (p *Printer) find(cells Cells, column int) (int, error) {
	if p.columns == nil || cells.Len() == len(p.columns) && cells.Name(column) == p.columns[column] {
		return column, nil
	}
	if i := slices.Index(names(cells), p.columns[min(column, len(p.columns)-1)]); i >= 0 && cells.Len() == len(p.columns) {
		return i, nil
	}
	return 0, fmt.Errorf("a row with the columns %q cannot go under the header %q", names(cells), p.columns)
}

func (p *Printer) appendField(dst []byte, i int, field []byte) []byte {
	delimiter := cmp.Or(p.Delimiter, ',')
	if i > 0 {
		dst = append(dst, delimiter)
	}
	return rows.AppendField(dst, field, delimiter, !p.Raw)
}

// AppendLine appends a record and what ends it.
func (p *Printer) AppendLine(dst []byte, cells Cells) (_ []byte, err error) {
	switch p.Kind {
	case plan.CSV:
		return p.appendRow(dst, cells)
	case plan.JSONL:
		return appendObject(dst, cells)
	default:
		for i, n := 0, cells.Len(); i < n && err == nil; i++ {
			if i > 0 && p.Kind == plan.Lines {
				dst = append(dst, '\t')
			}
			dst, err = cells.AppendText(dst, i)
		}
		if p.Kind == plan.Lines {
			dst = append(dst, '\n')
		}
		return dst, err
	}
}

func (p *Printer) appendRow(dst []byte, cells Cells) (_ []byte, err error) {
	start := len(dst)
	for i := 0; i < cells.Len() && err == nil; i++ {
		var cell int
		if cell, err = p.find(cells, i); err == nil {
			p.cell, err = cells.AppendText(p.cell[:0], cell)
		}
		dst = p.appendField(dst, i, p.cell)
	}
	if len(dst) == start {
		dst = append(dst, `""`...) // else it would pass for an empty line
	}
	return append(dst, '\n'), err
}

// appendObject prints a cell without a name as it is.
func appendObject(dst []byte, cells Cells) (_ []byte, err error) {
	if cells.Len() == 1 && cells.Name(0) == "" {
		dst, err = cells.AppendJSON(dst, 0)
		return append(dst, '\n'), err
	}
	dst = append(dst, '{')
	for i := 0; i < cells.Len() && err == nil; i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = AppendJSONString(dst, cells.Name(i)); err == nil {
			dst, err = cells.AppendJSON(append(dst, ':'), i)
		}
	}
	return append(dst, "}\n"...), err
}

// AppendFloat appends the shortest text that reads back as the number, with an exponent
// only if it is very large or small.
func AppendFloat(dst []byte, f float64, bits int) []byte {
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

// AppendJSONString refuses bytes that JSON would have to replace.
func AppendJSONString(dst []byte, s string) ([]byte, error) {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf {
			if !utf8.ValidString(s) {
				return dst, fmt.Errorf("%s is not UTF-8, so it cannot be written as JSON", kernel.Quote(s))
			}
			return AppendJSON(dst, s)
		}
	}
	return append(append(append(dst, '"'), s...), '"'), nil
}

// AppendJSON appends a value as encoding/json would, but leaves HTML's characters alone.
func AppendJSON[T any](dst []byte, value T) ([]byte, error) {
	buffer := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return dst, err
	}
	return buffer.Bytes()[:buffer.Len()-1], nil
}
