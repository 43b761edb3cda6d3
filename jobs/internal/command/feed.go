package command

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/shoalmr/shoal/blocks/rows"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// watchedInput counts reading as progress.
type watchedInput struct{ *attempt }

func (w watchedInput) Next() (kernel.Batch, error) {
	if err := w.alive(); err != nil {
		return kernel.Batch{}, err
	}
	return w.task.Input.Next()
}

// mapText runs the mapper on the split's records. Unless empty files have maps, it runs only if there are any.
func (a *attempt) mapText(input kernel.Input, take func(io.Reader) error) error {
	first, err := input.Next()
	empty := err == io.EOF //nolint:errorlint // only a bare EOF is an end
	if empty && !a.Division.Empties {
		return nil
	} else if err != nil && !empty {
		return err
	}
	return a.process("mapper", &a.Map).run(func(stdin io.Writer) error {
		clean := tidier{delimiter: cmp.Or(a.Format.Delimiter, ',')}
		write := func(batch kernel.Batch) error {
			text, records := batch.Text, batch.Lines
			if a.Format.Kind == plan.Fixed {
				records = len(text) / a.Format.Size
			} else if a.Format.Kind != plan.Lines {
				text, records = clean.tidy(batch)
			}
			a.read += int64(records)
			_, err := stdin.Write(text)
			return err
		}
		if err := write(first); err != nil {
			return err
		}
		return EachBatch(input, write)
	}, take)
}

// tidier gives a command the rows of one file alike, however they were saved: none empty, each
// with an LF, and in CSV with one delimiter and after the header.
type tidier struct {
	delimiter      byte
	headed, padded bool
	text           []byte
	fields         []string
}

func (t *tidier) tidy(batch kernel.Batch) (text []byte, records int) {
	source := batch.Source
	if t.text = t.text[:0]; !t.headed && source.Header != nil {
		header, _ := source.Cut(source.Header)
		t.headed, t.padded = true, rows.Padded(string(header), source.Format.Delimiter)
		t.add(source, header)
	}
	for rest := batch.Text; len(rest) > 0; {
		record, size := source.Cut(rest)
		if rest = rest[size:]; !source.Blank(record) {
			t.add(source, record)
			records++
		}
	}
	return t.text, records
}

func (t *tidier) add(source *kernel.Source, record []byte) {
	switch from := source.Format; {
	case from.Kind != plan.CSV || from.Delimiter == t.delimiter && !t.padded:
		t.text = append(append(t.text, record...), '\n')
		return
	case t.padded:
		t.fields, _ = rows.AppendPadded(t.fields[:0], string(record), from.Delimiter)
	default:
		t.fields, _ = rows.AppendFields(t.fields[:0], string(record), from.Delimiter)
	}
	for _, field := range t.fields {
		t.text = append(rows.AppendField(t.text, []byte(field), t.delimiter, false), t.delimiter)
	}
	t.text[len(t.text)-1] = '\n'
}

// mapFiles runs the mapper once for each of the split's files, on a copy of it.
func (a *attempt) mapFiles(input kernel.Input, take func(io.Reader) error) error {
	var (
		source *kernel.Source
		copied *os.File
	)
	defer func() { _ = copied.Close() }() // if it is still open, the task has failed
	finish := func() error {
		if copied == nil {
			return nil
		} else if err := copied.Close(); err != nil {
			return err
		}
		a.read++
		p := &process{attempt: a, role: "mapper", step: &a.Map, file: source.File, env: map[string]string{"SHOAL_IN": copied.Name(), "SHOAL_NAME": plainName(source)}}
		return p.run(func(io.Writer) error { return nil }, take)
	}
	err := EachBatch(input, func(batch kernel.Batch) (err error) {
		if batch.Source != source {
			if err = finish(); err == nil {
				source = batch.Source
				copied, err = a.createInput(path.Base(plainName(source)))
			}
		}
		if err == nil {
			_, err = copied.Write(batch.Text)
		}
		return err
	})
	if err != nil {
		return err
	}
	return finish()
}

// plainName is a file's name within its input, once it is unpacked.
func plainName(source *kernel.Source) string {
	name := source.Name[:len(source.Name)-len(split.CompressionOf(source.Name))]
	if name == "" || strings.HasSuffix(name, "/") {
		return source.Name
	}
	return name
}

// createInput also makes a folder for what the command leaves, as each run may use the same names.
func (a *attempt) createInput(name string) (*os.File, error) {
	in := filepath.Join(a.dir, fmt.Sprint("in", a.read))
	local, err := plan.LocalPath(in, name)
	if err = errors.Join(err, os.Mkdir(in, 0o700), a.addOut()); err != nil {
		return nil, err
	}
	return os.Create(local)
}
