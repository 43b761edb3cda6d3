package kernel

import (
	"bytes"
	"io"
	"sort"
	"time"

	"github.com/shoalmr/shoal/blocks/rows"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Source is a stretch of a file, and how its records are laid out.
type Source struct {
	File    string // as the user would write it
	Name    string // within the input's folder
	Ordinal int    // among the job's files
	Start   int64
	Format  plan.Format // with the delimiter that the file has
	Header  []byte
	// Stretches say, in order, how the lines of its batches ended in the file. Those before
	// the first ended with one byte.
	Stretches []Stretch `json:",omitempty"`
}

// Stretch is lines that all ended alike.
type Stretch struct {
	Line    int  // the first
	Dropped int  // how many lines of the source before it ended with CRLF
	CRLF    bool `json:",omitempty"`
}

// Dropped returns how many bytes a line's offset lacks of its place in the file, as CRLF has become LF.
func (s *Source) Dropped(line int) int {
	i := sort.Search(len(s.Stretches), func(i int) bool { return s.Stretches[i].Line > line })
	if i == 0 {
		return 0
	} else if stretch := s.Stretches[i-1]; stretch.CRLF {
		return stretch.Dropped + line - stretch.Line
	}
	return s.Stretches[i-1].Dropped
}

// Batch is some whole records of a source, as they lie in it. Lines have one LF each.
type Batch struct {
	Source *Source
	Text   []byte
	Offset int64
	// Line is how many lines of the source come before, and Lines how many are here.
	Line, Lines int
}

// Cut returns the first record of a batch's text, without its ending, and its length with it.
func (s *Source) Cut(text []byte) (record []byte, size int) {
	switch s.Format.Kind {
	case plan.File:
		return text, len(text)
	case plan.Fixed:
		return text[:s.Format.Size], s.Format.Size
	case plan.CSV:
		ends := rows.Scanner{Delimiter: s.Format.Delimiter}
		if size = ends.Next(text, 0); size == 0 {
			size = len(text)
		}
		return bytes.TrimRight(text[:size], "\r\n"), size
	default:
		end := bytes.IndexByte(text, '\n')
		return text[:end], end + 1
	}
}

// Blank reports whether a record is an empty row, which is no record at all.
func (s *Source) Blank(record []byte) bool {
	return (s.Format.Kind == plan.CSV || s.Format.Kind == plan.JSONL) && rows.Blank(record, max(s.Format.Delimiter, '\t'))
}

// Split parts a batch after its first size bytes, which must be whole records.
func (b Batch) Split(size int) (first, rest Batch) {
	first, rest = b, b
	if first.Text = b.Text[:size]; size < len(b.Text) && b.Lines > 0 {
		first.Lines = rows.CountLines(first.Text)
	}
	rest.Text, rest.Offset, rest.Line, rest.Lines = b.Text[size:], b.Offset+int64(size), b.Line+first.Lines, b.Lines-first.Lines
	return first, rest
}

// SplitNear parts a batch after the fewest records that make up least bytes, and at least one.
func (b Batch) SplitNear(least int) (first, rest Batch) {
	size := len(b.Text)
	if least < size && size > 0 {
		for size = 0; size < max(least, 1); {
			_, n := b.Source.Cut(b.Text[size:])
			size += n
		}
	}
	return b.Split(size)
}

// SplitAfter parts a batch after up to n records, and returns how many the first part has.
func (b Batch) SplitAfter(n int) (first, rest Batch, taken int) {
	switch kind := b.Source.Format.Kind; {
	case kind == plan.File && n > 0:
		taken = 1
	case kind == plan.Lines && b.Lines <= n:
		taken = b.Lines
	default:
		size := 0
		for size < len(b.Text) && taken < n {
			record, length := b.Source.Cut(b.Text[size:])
			if size += length; !b.Source.Blank(record) {
				taken++
			}
		}
		first, rest = b.Split(size)
		return first, rest, taken
	}
	first, rest = b.Split(len(b.Text))
	return first, rest, taken
}

// paceTime is about how long code should take over a batch.
const paceTime = 50 * time.Millisecond

// Pace sizes batches so that slow code still asks for one often. Asking is its sign of life.
type Pace struct {
	Careful bool // keeps them to one record
	limit   int
	since   time.Time
}

// Limit returns the bytes for the next batch, now that the last is done with.
func (p *Pace) Limit() int {
	const mostBytes = 1 << 20
	now := time.Now()
	if now.Sub(p.since) < paceTime && !p.Careful {
		p.limit = min(max(8*p.limit, 16), mostBytes)
	} else {
		p.limit /= 4
	}
	p.since = now
	return p.limit
}

// Feed gives a task its input at its pace, and keeps its watch informed.
func (t *Task) Feed(input Input) {
	t.Input = &feed{input: input, watch: &t.Watch, pace: Pace{Careful: t.Careful}}
}

type feed struct {
	input Input
	watch *Watch
	pace  Pace
	rest  Batch
}

func (f *feed) Next() (batch Batch, err error) {
	f.watch.enter(Batch{})
	if len(f.rest.Text) == 0 {
		if f.rest, err = f.input.Next(); err != nil {
			return batch, err
		}
	}
	batch, f.rest = f.rest.SplitNear(f.pace.Limit())
	f.watch.enter(batch)
	return batch, nil
}

// Batches is an input that is in memory.
type Batches []Batch

// Cut cuts the batches into splits, at rising shares of their bytes.
func (b Batches) Cut(shares ...float64) (splits []Batches) {
	total, passed := 0, 0
	for _, batch := range b {
		total += len(batch.Text)
	}
	splits = []Batches{nil}
	for _, rest := range b {
		for more := true; more; more = len(rest.Text) > 0 {
			least := len(rest.Text)
			if len(shares) > 0 {
				least = int(shares[0]*float64(total)) - passed
			}
			var first Batch
			first, rest = rest.SplitNear(least)
			splits[len(splits)-1], passed = append(splits[len(splits)-1], first), passed+len(first.Text)
			if len(shares) > 0 && least <= len(first.Text) {
				splits, shares = append(splits, nil), shares[1:]
			}
		}
	}
	return splits
}

// Next takes the first batch off.
func (b *Batches) Next() (batch Batch, err error) {
	if len(*b) == 0 {
		return batch, io.EOF
	}
	batch, *b = (*b)[0], (*b)[1:]
	return batch, nil
}
