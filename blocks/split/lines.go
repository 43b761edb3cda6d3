// Package split knows where records end, and cuts files by their content into
// blocks that end there too.
package split

import (
	"bytes"
)

// Rule says which boundaries a file's blocks respect.
type Rule uint8

// The boundary rules.
const (
	Anywhere Rule = iota // the file can only be read from its start
	Lines                // a block ends with LF, CRLF or CR
)

// HeadSize is how much of a file's start RuleFor needs.
const HeadSize = 2

// RuleFor returns the rule for a file with this name and start.
func RuleFor(name string, head []byte) Rule {
	if CompressionOf(name) != Plain || IsUTF16(head) {
		return Anywhere
	}
	return Lines
}

// IsUTF16 reports whether a file starts with UTF-16's byte-order mark.
func IsUTF16(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff"))
}

// FirstLineEnd returns the length of data's first line with its ending, or 0 if
// no line is known to end in it. A final CR is in doubt, as an LF may follow.
func FirstLineEnd(data []byte) int {
	lf := bytes.IndexByte(data, '\n')
	sure := len(data) - 1
	if lf >= 0 {
		sure = lf - 1
	}
	if cr := bytes.IndexByte(data[:max(sure, 0)], '\r'); cr >= 0 {
		return cr + 1
	}
	return lf + 1
}

// LastLineEnd returns the length of the lines that are known to end in data.
func LastLineEnd(data []byte) int {
	for i := len(data) - 1; i >= 0; i-- {
		if data[i] == '\n' || data[i] == '\r' && i < len(data)-1 {
			return i + 1
		}
	}
	return 0
}
