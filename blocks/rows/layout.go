package rows

import (
	"bytes"
	"slices"
	"strings"
)

// HeadSize is how much of a file's start says how it is laid out.
const HeadSize = 64 << 10

// Delimiters are those that are told from a file, the likelier first where several fit.
const Delimiters = "\t;,|"

// sniffedRows is how many rows say what a file's delimiter is.
const sniffedRows = 100

// Layout is what a CSV file's start says of all its rows.
type Layout struct {
	Delimiter byte
	Header    []byte // that row, as it is written
	Skip      int    // the bytes before the first row of data, without a byte-order mark
}

type row struct {
	fields     []string
	start, end int
	afterBlank bool
}

// spread reports whether the row has text past its first field.
func (r row) spread() bool {
	return slices.ContainsFunc(r.fields[1:], func(field string) bool { return strings.TrimSpace(field) != "" })
}

// Sniff finds the layout of a file from its first HeadSize bytes. It keeps a delimiter
// that is given. ok is false if the header does not end within them, or ends within quotes.
func Sniff(head []byte, delimiter byte, headed bool) (l Layout, ok bool) {
	whole := len(head) < HeadSize
	head = bytes.TrimPrefix(head[:min(len(head), HeadSize)], []byte(Mark))
	// Excel takes a first line such as "sep=;" to name the delimiter.
	if end := FirstLineEnd(head); bytes.HasPrefix(head, []byte("sep=")) && len(bytes.TrimRight(head[:end], "\r\n")) == len("sep=;") {
		l.Delimiter, l.Skip = head[len("sep=")], end
	}
	if delimiter != 0 {
		l.Delimiter = delimiter
	} else if l.Delimiter == 0 {
		l.Delimiter = likeliest(head, whole)
	}
	if !headed {
		return l, true
	}
	found := firstRows(head, l.Skip, l.Delimiter, whole)
	if len(found) == 0 {
		l.Skip = len(head)
		return l, whole
	}
	header := found[titles(found)]
	l.Header, l.Skip = bytes.Clone(head[header.start:header.end]), header.end
	return l, !(&Scanner{Delimiter: l.Delimiter}).Quoted(l.Header)
}

// likeliest returns the delimiter that gives the most rows the same few fields, or of two
// such, the one that leaves fewer quotes within fields.
func likeliest(head []byte, whole bool) byte {
	best, most, fewest := byte(','), 0, 0
	for _, delimiter := range []byte(Delimiters) {
		found := firstRows(head, 0, delimiter, whole)
		width, agreeing := usualWidth(found)
		if quotes := quotesIn(found); width > 1 && 2*agreeing >= len(found) && (agreeing > most || agreeing == most && quotes < fewest) {
			best, most, fewest = delimiter, agreeing, quotes
		}
	}
	return best
}

func quotesIn(found []row) (n int) {
	for _, r := range found {
		for _, field := range r.fields {
			n += strings.Count(field, `"`)
		}
	}
	return n
}

func firstRows(head []byte, at int, delimiter byte, whole bool) (found []row) {
	text, afterBlank := string(head), false
	for at < len(text) && len(found) < sniffedRows {
		fields, size := AppendFields(nil, text[at:], delimiter)
		if at+size == len(text) && !whole {
			break
		}
		blank := Blank(head[at:at+size], delimiter)
		if !blank {
			found = append(found, row{fields, at, at + size, afterBlank})
		}
		at, afterBlank = at+size, blank
	}
	return found
}

// usualWidth prefers the wider of two that are as common, since titles are narrow.
func usualWidth(found []row) (width, agreeing int) {
	counts := map[int]int{}
	for _, r := range found {
		n := len(r.fields)
		if counts[n]++; counts[n] > agreeing || counts[n] == agreeing && n > width {
			width, agreeing = n, counts[n]
		}
	}
	return width, agreeing
}

// titles counts the rows above the header: those with text in only their first field, and
// narrow ones that an empty row sets apart from the table.
func titles(found []row) (n int) {
	if !slices.ContainsFunc(found, row.spread) {
		return 0 // the table has one column, though delimiters may follow it
	}
	width, _ := usualWidth(found)
	for i, r := range found[:len(found)-1] {
		switch lone := !r.spread(); {
		case width == 1 || !lone && len(r.fields) >= width:
			return n
		case len(r.fields) == 1 && !found[i+1].afterBlank && (i+2 == len(found) || found[i+1].numeric()):
			return n // it is more likely the header of one column, such as of 1,5
		case lone && n == i || found[i+1].afterBlank:
			n = i + 1
		}
	}
	return n
}

func (r row) numeric() bool {
	return !slices.ContainsFunc(r.fields, func(field string) bool { return strings.Trim(field, "0123456789+-. ") != "" })
}
