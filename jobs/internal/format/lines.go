package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

// readBytes is a whole frame of a block, and stays in the processor's cache.
const readBytes = block.FrameSize

type lineBuffer [2 * readBytes]byte

var lineBuffers = sync.Pool{New: func() any { return new(lineBuffer) }}

// Lines reads a split as batches of lines. LF, CRLF and CR all become LF, and a
// file's last line gets one if it has none.
type Lines struct {
	open    func(Extent) (io.ReadCloser, error)
	extents Split // from the current one on
	place   kernel.Place

	text    io.Reader // of the current extent, or nil
	closers []io.Closer
	pooled  *lineBuffer
	buffer  []byte
	handed  int // how much of buffer the last batch took
}

// NewLines returns a reader of the split, whose extents open opens.
func NewLines(s Split, open func(Extent) (io.ReadCloser, error)) *Lines {
	pooled := lineBuffers.Get().(*lineBuffer)
	return &Lines{open: open, extents: s, pooled: pooled, buffer: pooled[:0]}
}

// Next returns the next batch, valid until the next call, or io.EOF.
func (l *Lines) Next() ([]byte, error) {
	for len(l.extents) > 0 {
		l.place = kernel.Place{File: l.extents[0].File, Offset: l.extents[0].Offset}
		batch, err := l.read()
		if err != nil {
			return nil, describe(l.place.File, err)
		}
		if len(batch) > 0 {
			return batch, nil
		}
	}
	return nil, io.EOF
}

// Place returns the start of the extent that the last batch is from.
func (l *Lines) Place() kernel.Place { return l.place }

// Close ends the read.
func (l *Lines) Close() {
	l.closeExtent()
	lineBuffers.Put(l.pooled)
	*l = Lines{}
}

var errLongLine = fault.Errorf(fault.Invalid, "a line is over the limit of %d MiB; check that the file is text", kernel.MaxRecord>>20)

func (l *Lines) read() ([]byte, error) {
	if l.text == nil {
		if err := l.openExtent(); err != nil {
			return nil, err
		}
	}
	if l.handed > 0 {
		l.buffer, l.handed = l.buffer[:copy(l.buffer, l.buffer[l.handed:])], 0
	}
	kept := len(l.buffer)
	if kept+readBytes+1 > cap(l.buffer) {
		l.buffer = append(make([]byte, 0, min(2*cap(l.buffer), kernel.MaxRecord+2*readBytes)), l.buffer...)
	}
	n, err := l.text.Read(l.buffer[kept : kept+readBytes])
	if err != nil && err != io.EOF { // only a bare EOF is an end
		return nil, err
	}
	l.buffer = l.buffer[:kept+n]
	if err != nil {
		l.closeExtent()
		l.extents = l.extents[1:]
		if len(l.buffer) > 0 && l.buffer[len(l.buffer)-1] != '\n' {
			l.buffer = append(l.buffer, '\n')
		}
	}
	// The kept bytes hold no line's end, unless the last of them is a CR.
	fresh := max(kept-1, 0)
	first := split.FirstLineEnd(l.buffer[fresh:])
	if first == 0 {
		if len(l.buffer) > kernel.MaxRecord+1 {
			return nil, errLongLine
		}
		return nil, nil
	}
	if len(bytes.TrimRight(l.buffer[:fresh+first], "\r\n")) > kernel.MaxRecord {
		return nil, errLongLine
	}
	l.handed = fresh + split.LastLineEnd(l.buffer[fresh:])
	return normalize(l.buffer[:l.handed]), nil
}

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

func (l *Lines) openExtent() error {
	e := l.extents[0]
	stored, err := l.open(e)
	if err != nil {
		return err
	}
	l.closers = append(l.closers, stored)
	plain, err := split.CompressionOf(e.File).Unpack(stored)
	if err != nil {
		return err
	}
	l.closers, l.text = append(l.closers, plain), plain
	if e.Offset == 0 {
		l.text, err = withoutMark(plain)
	}
	return err
}

func (l *Lines) closeExtent() {
	for _, c := range l.closers {
		_ = c.Close() // they were only read, and any error has been seen
	}
	l.text, l.closers = nil, l.closers[:0]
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
