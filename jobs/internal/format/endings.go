package format

import (
	"bytes"

	"github.com/shoalmr/shoal/blocks/rows"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

// normalize turns CRLF and CR into LF, in place.
func normalize(text []byte) []byte {
	out := text[:0]
	for rest := text; ; {
		cr := bytes.IndexByte(rest, '\r')
		if cr < 0 {
			if len(out) == 0 {
				return text
			}
			return append(out, rest...)
		}
		out = append(append(out, rest[:cr]...), '\n')
		rest = bytes.TrimPrefix(rest[cr+1:], []byte("\n"))
	}
}

// withEndings notes how some whole lines end, so that a record's place in its file is known
// wherever the file was cut. Earlier batches share the source, so a change makes a new one.
func withEndings(source *kernel.Source, line int, text []byte) *kernel.Source {
	var current kernel.Stretch
	if n := len(source.Stretches); n > 0 {
		current = source.Stretches[n-1]
	}
	if !current.CRLF && bytes.IndexByte(text, '\r') < 0 {
		return source
	}
	stretches, dropped := []kernel.Stretch{current}, source.Dropped(line)
	for size := rows.FirstLineEnd(text); size > 0; size = rows.FirstLineEnd(text) {
		crlf := bytes.HasSuffix(text[:size], []byte("\r\n"))
		if crlf != stretches[len(stretches)-1].CRLF {
			stretches = append(stretches, kernel.Stretch{Line: line, Dropped: dropped, CRLF: crlf})
		}
		if line, text = line+1, text[size:]; crlf {
			dropped++
		}
	}
	if len(text) > 0 && stretches[len(stretches)-1].CRLF { // the last line ends with a CR alone
		stretches = append(stretches, kernel.Stretch{Line: line, Dropped: dropped})
	}
	if len(stretches) == 1 {
		return source
	}
	changed := *source
	changed.Stretches = stretches
	return &changed
}
