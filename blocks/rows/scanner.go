package rows

import "bytes"

// Scanner finds the ends of rows in a text that starts with one, and that may grow
// between calls. It looks at each byte once.
type Scanner struct {
	// Delimiter parts a row's fields. Without one, rows are plain lines.
	Delimiter byte

	at     int // all before it has been scanned
	opens  int // a quote here opens a field, whatever is before it
	quoted bool
}

// SkipMark allows for a byte-order mark at the start of the text.
func (s *Scanner) SkipMark(text []byte) {
	if bytes.HasPrefix(text, []byte(Mark)) {
		s.opens = len(Mark)
	}
}

// Drop notes that the first n bytes, which are whole rows, have left the text.
func (s *Scanner) Drop(n int) { s.at, s.opens = max(s.at-n, 0), max(s.opens-n, 0) }

// Quoted reports whether the text ends within quotes.
func (s *Scanner) Quoted(text []byte) bool {
	for s.Delimiter != 0 && s.at < len(text) {
		i := bytes.IndexByte(text[s.at:], '"')
		if i < 0 {
			break
		}
		// A doubled quote closes a field and opens it again. Within a bare field, a quote is text.
		if i += s.at; s.quoted {
			s.quoted, s.opens = false, i+1
		} else {
			s.quoted = i == s.opens || i == 0 || text[i-1] == s.Delimiter || text[i-1] == '\n' || text[i-1] == '\r'
		}
		s.at = i + 1
	}
	s.at = max(s.at, len(text))
	return s.quoted
}

// Next returns the first end of a row past those already returned, and no less than
// least. It returns 0 if none is known yet.
func (s *Scanner) Next(text []byte, least int) int {
	for {
		from := max(s.at, least-1)
		end := FirstLineEnd(text[from:])
		if end == 0 {
			s.Quoted(text[:max(len(text)-1, 0)]) // a final CR is looked at again
			return 0
		}
		if !s.Quoted(text[:from+end]) {
			return from + end
		}
	}
}

// Last returns the last end of a row past those already returned, or 0.
func (s *Scanner) Last(text []byte) (last int) {
	if !s.quoted && (s.Delimiter == 0 || bytes.IndexByte(text[s.at:], '"') < 0) {
		if end := LastLineEnd(text[s.at:]); end > 0 {
			s.at += end
			last = s.at
		}
	}
	for end := s.Next(text, 0); end > 0; end = s.Next(text, 0) {
		last = end
	}
	return last
}
