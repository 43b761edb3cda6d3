package command

import (
	"bytes"
	"io"
	"sync"

	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

// Splitter says where in a line its key ends. A line with too few separators is all key, and only its value is nil.
type Splitter struct {
	Separator []byte
	Fields    int  // in the key; with none, it is the whole line
	Verbatim  bool // leaves the separator at the start of the value, and a CR where it is
}

// Split returns a line's key and value.
func (s *Splitter) Split(line []byte) (key, value []byte) {
	for fields, at := s.Fields, 0; fields > 0; fields-- {
		var next int
		if len(s.Separator) == 1 {
			next = bytes.IndexByte(line[at:], s.Separator[0])
		} else {
			next = bytes.Index(line[at:], s.Separator)
		}
		if next < 0 {
			break
		}
		key, at = line[:at+next], at+next+len(s.Separator)
		if fields == 1 && s.Verbatim {
			return key, line[len(key):]
		} else if fields == 1 {
			return key, line[at:]
		}
	}
	return line, nil
}

// Lines returns the pairs of an input of lines.
func (s *Splitter) Lines(input kernel.Input) Pairs {
	return func(emit func(key, value []byte) error) error {
		return EachBatch(input, func(batch kernel.Batch) error {
			for text := batch.Text; len(text) > 0; {
				end := bytes.IndexByte(text, '\n')
				if err := emit(s.Split(text[:end])); err != nil {
					return err
				}
				text = text[end+1:]
			}
			return nil
		})
	}
}

// read gives emit the pairs that a command prints.
func (s *Splitter) read(role string, printed io.Reader, emit func(key, value []byte) error) error {
	lines := format.Lines("the output of the "+role, printed, s.Verbatim)
	defer lines.Close()
	return s.Lines(lines)(emit)
}

// EachBatch calls fn for all of an input.
func EachBatch(input kernel.Input, fn func(kernel.Batch) error) error {
	for {
		batch, err := input.Next()
		if err == io.EOF { //nolint:errorlint // only a bare EOF is an end
			return nil
		} else if err != nil {
			return err
		}
		if err := fn(batch); err != nil {
			return err
		}
	}
}

// Joiner says how a pair is written as a line.
type Joiner struct {
	Separator      []byte
	NoKey, NoValue bool
}

// writeBytes are gathered for each write.
const writeBytes = 128 << 10

type writeBuffer [writeBytes + 4<<10]byte

var writeBuffers = sync.Pool{New: func() any { return new(writeBuffer) }}

func (j *Joiner) write(to io.Writer, pairs Pairs) error {
	buffer := writeBuffers.Get().(*writeBuffer)
	defer writeBuffers.Put(buffer)
	text := buffer[:0]
	err := pairs(func(key, value []byte) (err error) {
		switch {
		case j.NoKey:
			text = append(text, value...)
		case j.NoValue:
			text = append(text, key...)
		case len(j.Separator) == 1 && len(value) == 1: // bytes take no call to copy
			text = append(append(text, key...), j.Separator[0], value[0])
		default:
			text = append(append(append(text, key...), j.Separator...), value...)
		}
		if text = append(text, '\n'); len(text) >= writeBytes {
			_, err = to.Write(text)
			text = text[:0]
		}
		return err
	})
	if err == nil && len(text) > 0 {
		_, err = to.Write(text)
	}
	return err
}

func counted(pairs Pairs, n *int64) Pairs {
	return func(emit func(key, value []byte) error) error {
		return pairs(func(key, value []byte) error {
			*n++
			return emit(key, value)
		})
	}
}
