// Package split cuts files by their content into blocks that end where records do.
package split

import (
	"bytes"
	"path"
	"strings"

	"github.com/shoalmr/shoal/blocks/rows"
)

// Rule says which boundaries a file's blocks respect. Beside the two below, it may be the
// delimiter of a CSV file, whose blocks then end with a line that also ends a row.
type Rule uint8

// The boundary rules.
const (
	Anywhere Rule = iota // the file can only be read from its start
	Lines                // a block ends with LF, CRLF or CR
)

// Scanner returns a scanner for the ends of the rule's records.
func (r Rule) Scanner() rows.Scanner {
	if r <= Lines {
		return rows.Scanner{}
	}
	return rows.Scanner{Delimiter: byte(r)}
}

func namedAsCSV(name string) bool {
	return strings.EqualFold(path.Ext(name), ".csv") || strings.EqualFold(path.Ext(name), ".tsv")
}

// HeadSize returns how much of a file's start RuleFor needs.
func HeadSize(name string) int {
	if namedAsCSV(name) {
		return rows.HeadSize
	}
	return len("\xff\xfe")
}

// RuleFor returns the rule for a file with this name and start.
func RuleFor(name string, head []byte) Rule {
	switch {
	case CompressionOf(name) != Plain || IsUTF16(head):
		return Anywhere
	case namedAsCSV(name):
		layout, _ := rows.Sniff(head, 0, false)
		return max(Rule(layout.Delimiter), Lines)
	}
	return Lines
}

// IsUTF16 reports whether a file starts with UTF-16's byte-order mark.
func IsUTF16(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff"))
}
