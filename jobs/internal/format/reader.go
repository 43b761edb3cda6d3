package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/rows"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// readBytes is a whole frame of a block, and stays in the processor's cache.
const readBytes = block.FrameSize

type lineBuffer [4 * readBytes]byte

var lineBuffers = sync.Pool{New: func() any { return new(lineBuffer) }}

// Open opens the bytes of an extent.
type Open func(Extent) (io.ReadCloser, error)

// Reader reads a split as batches of records. Where those are lines, LF, CRLF and CR all
// become LF. A file's last line or row gets an LF if it has none.
type Reader struct {
	// Least is how many bytes to gather for a batch, for code that is costly to hand one to.
	Least int

	open     Open
	format   plan.Format
	verbatim bool
	extents  Split // from the current one on

	text    io.Reader // of the current extent, or nil
	closers []io.Closer
	ends    rows.Scanner
	next    kernel.Batch // where the next batch starts
	skip    int          // records, yet to be passed over
	take    int          // and then to be given, or -1 for all

	pooled *lineBuffer
	buffer []byte
	handed int // how much of buffer the last batch took
}

// NewReader returns a reader of the split.
func NewReader(s Split, format plan.Format, open Open) *Reader {
	pooled := lineBuffers.Get().(*lineBuffer)
	return &Reader{open: open, format: format, extents: s, pooled: pooled, buffer: pooled[:0]}
}

// Lines returns a reader of what a command prints, where no byte-order mark is looked for.
// With verbatim, only an LF ends a line.
func Lines(name string, printed io.Reader, verbatim bool) *Reader {
	r := NewReader(Split{{File: name}}, plan.Format{}, nil)
	r.text, r.take, r.next.Source, r.verbatim = printed, -1, &kernel.Source{File: name}, verbatim
	return r
}

// Next returns the next batch, valid until the next call, or io.EOF.
func (r *Reader) Next() (kernel.Batch, error) {
	for len(r.extents) > 0 {
		file := r.extents[0].File
		batch, err := r.read()
		if err != nil {
			return batch, describe(file, err)
		}
		if r.format.Kind == plan.File {
			return batch, nil
		}
		if batch = r.wanted(batch); len(batch.Text) > 0 {
			return batch, nil
		}
	}
	return kernel.Batch{}, io.EOF
}

// wanted cuts a batch down to the extent's share of the records.
func (r *Reader) wanted(batch kernel.Batch) kernel.Batch {
	var n int
	if r.skip > 0 {
		_, batch, n = batch.SplitAfter(r.skip)
		r.skip -= n
	}
	if r.take > 0 {
		batch, _, n = batch.SplitAfter(r.take)
		if r.take -= n; r.take == 0 && r.text != nil {
			r.endExtent()
		}
	}
	return batch
}

// Close ends the read.
func (r *Reader) Close() {
	r.closeExtent()
	lineBuffers.Put(r.pooled)
	*r = Reader{}
}

func (r *Reader) read() (batch kernel.Batch, err error) {
	if r.text == nil {
		if err := r.openExtent(); err != nil {
			return batch, err
		}
	}
	r.buffer = r.buffer[:copy(r.buffer, r.buffer[r.handed:])]
	if !r.verbatim {
		r.ends.Drop(r.handed)
	}
	ended := false
	for r.handed = 0; r.handed == 0 && !ended; {
		for ended, err = r.fill(); err == nil && !ended && len(r.buffer) < r.Least; {
			ended, err = r.fill()
		}
		if err == nil {
			r.handed, err = r.wholeRecords(ended)
		}
		if err != nil {
			return batch, err
		}
	}
	text := r.buffer[:r.handed]
	if r.format.Kind == plan.Lines && !r.verbatim || r.format.Kind == plan.JSONL {
		r.next.Source = withEndings(r.next.Source, r.next.Line, text)
		text = normalize(text)
	}
	batch = r.next
	batch.Text = text
	if r.format.Kind != plan.File && r.format.Kind != plan.Fixed {
		batch.Lines = rows.CountLines(batch.Text)
	}
	if len(batch.Text) > plan.MaxRecord {
		if record, _ := batch.Source.Cut(batch.Text); len(record) > plan.MaxRecord {
			return batch, r.errTooLong()
		}
	}
	if r.next.Offset, r.next.Line = batch.Offset+int64(len(batch.Text)), batch.Line+batch.Lines; ended {
		r.endExtent()
	}
	return batch, nil
}

func (r *Reader) fill() (ended bool, _ error) {
	kept := len(r.buffer)
	if kept > plan.MaxRecord+1 {
		return false, r.errTooLong()
	} else if kept+readBytes+1 > cap(r.buffer) {
		r.buffer = append(make([]byte, 0, min(2*cap(r.buffer), plan.MaxRecord+2*readBytes)), r.buffer...)
	}
	n, err := r.text.Read(r.buffer[kept : kept+readBytes])
	if r.buffer = r.buffer[:kept+n]; err == io.EOF { // only a bare EOF is an end
		return true, nil
	}
	return false, err
}

// wholeRecords returns how many of the buffer's bytes are known to be whole records.
func (r *Reader) wholeRecords(ended bool) (int, error) {
	size := len(r.buffer)
	switch kind := r.format.Kind; {
	case kind == plan.File && !ended && !r.format.Piecemeal:
		return 0, nil
	case kind == plan.File:
		return size, nil
	case kind == plan.Fixed && ended && size%r.format.Size != 0:
		return 0, fault.Errorf(fault.Invalid, "it ends with %d bytes that make no record of %d; check the size in fixed:%[2]d", size%r.format.Size, r.format.Size)
	case kind == plan.Fixed:
		return size - size%r.format.Size, nil
	case ended && size > 0 && r.buffer[size-1] != '\n':
		r.buffer = append(r.buffer, '\n')
	}
	if searched := max(size-readBytes, 0); r.verbatim { // what was there before this read has no LF
		if end := bytes.LastIndexByte(r.buffer[searched:], '\n'); end >= 0 {
			return searched + end + 1, nil
		}
		return 0, nil
	}
	whole := r.ends.Last(r.buffer)
	if ended && whole < len(r.buffer) {
		open := kernel.Batch{Source: r.next.Source, Text: r.buffer[whole:], Line: r.next.Line + rows.CountLines(r.buffer[:whole])}
		return 0, fault.Errorf(fault.Invalid, "a quote is never closed, %s; mend that row", open.Describe())
	}
	return whole, nil
}

func (r *Reader) errTooLong() error {
	switch limit := plan.MaxRecord >> 20; r.format.Kind {
	case plan.File:
		return fault.Errorf(fault.Invalid, "a file that is one record may have up to %d MiB", limit)
	case plan.CSV:
		return fault.Errorf(fault.Invalid, "a row is over the limit of %d MiB; look for a quote that is never closed", limit)
	default:
		return fault.Errorf(fault.Invalid, "a line is over the limit of %d MiB; check that the file is text", limit)
	}
}

func (r *Reader) openExtent() error {
	e := r.extents[0]
	stored, err := r.open(e)
	if err != nil {
		return err
	}
	r.closers = append(r.closers, stored)
	source := &kernel.Source{File: e.File, Name: filepath.ToSlash(e.File[min(e.NameAt, len(e.File)):]), Ordinal: e.Ordinal, Start: e.Offset, Format: r.format}
	if moved, ok := stored.(interface{ Start() int64 }); ok {
		source.Start = moved.Start()
	}
	r.buffer, r.handed, r.skip, r.take = r.buffer[:0], 0, e.Skip, cmp.Or(e.Take, -1)
	r.ends, r.next = rows.Scanner{}, kernel.Batch{Source: source, Offset: source.Start}
	plain, err := split.CompressionOf(e.File).Unpack(stored)
	if err != nil {
		return err
	}
	r.closers, r.text = append(r.closers, plain), plain
	if e.Offset == 0 && r.format.Kind != plan.File && r.format.Kind != plan.Fixed {
		r.text, r.next.Offset, err = withoutMark(plain)
	}
	if err == nil && r.format.Kind == plan.CSV {
		err = r.passHeader(e, source)
	}
	return err
}

// passHeader goes on to the first row of data.
func (r *Reader) passHeader(e Extent, source *kernel.Source) (err error) {
	layout, head := e.Layout, []byte(nil)
	if e.Offset == 0 {
		if head, err = io.ReadAll(io.LimitReader(r.text, rows.HeadSize)); err != nil {
			return err
		}
	}
	if layout == nil {
		if layout, err = sniff(head, r.format); err != nil {
			return err
		}
	}
	source.Format.Delimiter, source.Header, r.ends.Delimiter = layout.Delimiter, layout.Header, layout.Delimiter
	skip := min(layout.Skip, len(head))
	r.text, r.next.Offset, r.next.Line = io.MultiReader(bytes.NewReader(head[skip:]), r.text), r.next.Offset+int64(skip), rows.CountLines(head[:skip])
	return nil
}

func sniff(head []byte, format plan.Format) (*rows.Layout, error) {
	layout, ok := rows.Sniff(head, format.Delimiter, !format.NoHeader)
	if !ok {
		return nil, fault.Errorf(fault.Invalid, "its header does not end within %d KiB; look for a quote that is never closed, or if it has no header use --format csv:noheader", rows.HeadSize>>10)
	}
	return &layout, nil
}

func (r *Reader) endExtent() {
	r.closeExtent()
	r.extents = r.extents[1:]
}

func (r *Reader) closeExtent() {
	for _, c := range r.closers {
		_ = c.Close() // they were only read, and any error has been seen
	}
	r.text, r.closers = nil, r.closers[:0]
}

// describe names the file, and marks what no other attempt could read either.
func describe(file string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("read %s: %w", file, pathErr.Err)
	}
	if compression := split.CompressionOf(file); compression != split.Plain && fault.Is(err, fault.Internal) {
		return compression.Damaged(file, err)
	}
	return fmt.Errorf("read %s: %w", file, err)
}
