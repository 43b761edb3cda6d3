package rows

import (
	"bytes"
	"strings"
)

// AppendFields appends the fields of text's first row, and returns that row's length with
// its ending. Fields are substrings of the text, unless they have quotes to be undone.
func AppendFields(fields []string, text string, delimiter byte) (_ []string, size int) {
	return appendFields(fields, text, delimiter, false)
}

// Padded reports whether a header has a space after each of its delimiters, as typed by hand.
func Padded(header string, delimiter byte) bool {
	n := strings.Count(header, string(delimiter))
	return n > 0 && n == strings.Count(header, string(delimiter)+" ")
}

// AppendPadded is [AppendFields] without the spaces that lead a field. A [Scanner] knows no
// such spaces, and may end the row elsewhere if a quote follows them.
func AppendPadded(fields []string, text string, delimiter byte) (_ []string, size int) {
	return appendFields(fields, text, delimiter, true)
}

func appendFields(fields []string, text string, delimiter byte, padded bool) (_ []string, size int) {
	for at := 0; ; at++ {
		for padded && at < len(text) && text[at] == ' ' {
			at++
		}
		var quoted string
		if at < len(text) && text[at] == '"' {
			quoted, at = unquote(text, at)
		}
		start := at
		for at < len(text) && text[at] != delimiter && (text[at] > '\r' || text[at] != '\n' && text[at] != '\r') {
			at++
		}
		if quoted == "" {
			fields = append(fields, text[start:at])
		} else {
			fields = append(fields, quoted+text[start:at])
		}
		switch {
		case at == len(text):
			return fields, at
		case text[at] == delimiter:
		case strings.HasPrefix(text[at:], "\r\n"):
			return fields, at + 2
		default:
			return fields, at + 1
		}
	}
}

func unquote(text string, open int) (field string, end int) {
	for end = open + 1; ; end += 2 {
		i := strings.IndexByte(text[end:], '"')
		if i < 0 {
			return text[open+1:], len(text)
		}
		if end += i; !strings.HasPrefix(text[end:], `""`) {
			return strings.ReplaceAll(text[open+1:end], `""`, `"`), end + 1
		}
	}
}

// Merged reports whether a row looks like several that a stray quote has joined: a field of
// several lines goes on past its closing quote.
func Merged(row string, delimiter byte) bool {
	if row = strings.TrimRight(row, "\r\n"); strings.IndexByte(row, '"') < 0 {
		return false
	}
	for at := 0; at < len(row); at++ {
		if row[at] == '"' {
			field, end := unquote(row, at)
			if at = end; strings.ContainsAny(field, "\r\n") && end < len(row) && row[end] != delimiter {
				return true
			}
		}
		next := strings.IndexByte(row[at:], delimiter)
		if at += next; next < 0 {
			break
		}
	}
	return false
}

// Blank reports whether a row has only delimiters and spaces, as spreadsheets save an empty one.
func Blank(row []byte, delimiter byte) bool {
	for _, c := range row {
		if c != delimiter && c != ' ' && c != '\r' && c != '\n' {
			return false
		}
	}
	return true
}

// AppendField appends a field, in quotes if it needs them. With guard, text that a
// spreadsheet would run as a formula gets an apostrophe in front.
func AppendField(dst, field []byte, delimiter byte, guard bool) []byte {
	guard = guard && isFormula(bytes.TrimLeft(field, " \t\r\n"))
	quote := bytes.IndexByte(field, delimiter) >= 0 || bytes.ContainsAny(field, "\"\r\n")
	if quote {
		dst, field = append(dst, '"'), bytes.ReplaceAll(field, []byte(`"`), []byte(`""`))
	}
	if guard {
		dst = append(dst, '\'')
	}
	if dst = append(dst, field...); quote {
		dst = append(dst, '"')
	}
	return dst
}

// isFormula spares numbers, phone numbers and @names, which can call and link to nothing.
func isFormula(field []byte) bool {
	return len(field) > 1 && (field[0] == '=' || (field[0] == '+' || field[0] == '-' || field[0] == '@') && bytes.ContainsAny(field, "(|!="))
}
