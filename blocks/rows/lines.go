// Package rows knows where lines and CSV rows end, and reads and writes CSV. It
// imports only the standard library.
//
// It is not encoding/csv, as files are cut between rows without being parsed, a CR
// alone ends a row too, and the bytes within quotes stay as they are.
package rows

import "bytes"

// Mark is the byte-order mark of UTF-8.
const Mark = "\xef\xbb\xbf"

// FirstLineEnd returns the length of data's first line with its ending, or 0 if
// no line is known to end in it. A final CR is in doubt, as an LF may follow.
func FirstLineEnd(data []byte) int {
	// A growing window keeps the search for an LF short where there are only CRs.
	for size := 256; ; size *= 4 {
		window := data[:min(size, len(data))]
		lf := bytes.IndexByte(window, '\n')
		sure := len(window) - 1
		if lf >= 0 {
			sure = lf - 1
		}
		if cr := bytes.IndexByte(window[:max(sure, 0)], '\r'); cr >= 0 {
			return cr + 1
		} else if lf >= 0 || size >= len(data) {
			return lf + 1
		}
	}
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

// CountLines counts the line ends in whole lines that all end alike.
func CountLines(data []byte) int {
	if n := bytes.Count(data, []byte{'\n'}); n > 0 {
		return n
	}
	return bytes.Count(data, []byte{'\r'})
}
