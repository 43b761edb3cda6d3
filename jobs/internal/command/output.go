package command

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// write makes the task's part of what its last step prints, and adds the files that were left.
func (a *attempt) write(last printer) (err error) {
	part := &part{attempt: a}
	if a.Output != nil || last.text == nil {
		err = cmp.Or(a.Output, new(Joiner)).write(part, counted(last.pairs, &a.written))
	} else {
		err = last.text(func(printed io.Reader) error { return copyThrough(lineCounter{part, &a.written}, printed) })
	}
	if err == nil {
		err = part.finish()
	}
	if err != nil {
		return err
	}
	return a.collect(a.task.Output)
}

func copyThrough(to io.Writer, from io.Reader) error {
	buffer := writeBuffers.Get().(*writeBuffer)
	defer writeBuffers.Put(buffer)
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer[:])
	return err
}

type lineCounter struct {
	io.Writer
	lines *int64
}

func (c lineCounter) Write(p []byte) (int, error) {
	*c.lines += int64(bytes.Count(p, []byte("\n")))
	return c.Writer.Write(p)
}

// part is made once there is something to write to it.
type part struct {
	*attempt
	packer io.WriteCloser
}

func (p *part) Write(text []byte) (int, error) {
	if p.Discard {
		return len(text), nil
	} else if err := p.open(); err != nil {
		return 0, err
	}
	return p.packer.Write(text)
}

func (p *part) open() (err error) {
	if p.packer == nil && p.stage.Naming {
		err = p.task.Output.Create(p.stage.PartName(p.task.Index) + string(p.Compression))
	}
	if p.packer == nil && err == nil {
		p.packer, err = p.Compression.Pack(p.task.Output)
	}
	return err
}

func (p *part) finish() error {
	if p.packer == nil && (p.Lazy || p.Discard) {
		return nil
	} else if err := p.open(); err != nil {
		return err
	}
	return p.packer.Close()
}

// collect writes the files that the task's commands have left for the output.
func (a *attempt) collect(to kernel.Output) (err error) {
	for i := 0; i < len(a.outs) && err == nil; i++ {
		err = disk.Walk(a.outs[i], nil, func(local, name string, info fs.FileInfo) error {
			if info.IsDir() {
				return nil
			} else if a.plan.Code.Printed {
				return fault.Errorf(fault.Invalid, "the command has left %q in $SHOAL_OUT, which cannot be printed; add -o FOLDER", name)
			} else if err := plan.CheckName(name); err != nil {
				return fault.Errorf(fault.Invalid, "%v", err)
			}
			f, err := os.Open(local)
			if err != nil {
				return err
			}
			if err = to.Create(name); err == nil {
				err = copyThrough(to, watchedReader{f, a.alive})
			}
			return errors.Join(err, f.Close())
		})
		if err != nil && strings.Contains(err.Error(), a.outs[i]) {
			cause, _, _ := strings.Cut(strings.ReplaceAll(err.Error(), a.outs[i], "$SHOAL_OUT"), ";")
			return &kernel.Fault{Message: fmt.Sprintf("cannot collect the files of %s %d: %s; leave only files and folders there", a.stage.Name, a.task.Index, cause)}
		}
	}
	return err
}

// watchedReader counts reading as progress.
type watchedReader struct {
	io.Reader
	alive func() error
}

func (r watchedReader) Read(p []byte) (int, error) {
	if err := r.alive(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

// carrier takes a mapper's files through the shuffle, as only a reducer's task writes output. Its
// records have no key, so they come first and in order. A value is a file's name or some of its
// bytes, and then the mark that says which.
type carrier struct {
	to        kernel.Shuffle
	partition int
}

const nameMark, bytesMark = 'n', 'b'

func (c carrier) Create(name string) error {
	c.to.Add(c.partition, nil, append([]byte(name), nameMark))
	return c.to.Err()
}

func (c carrier) Write(p []byte) (int, error) {
	c.to.Add(c.partition, nil, append(p[:len(p):len(p)], bytesMark))
	return len(p), c.to.Err()
}

// unload writes the files that were carried, and reports whether it has come to another record.
func (a *attempt) unload(records *kernel.Records) (more bool, err error) {
	for created := false; err == nil && records.Next(); {
		if len(records.Key) > 0 {
			return true, nil
		} else if name, is := bytes.CutSuffix(records.Value, []byte{nameMark}); is {
			created, err = true, a.task.Output.Create(string(name))
		} else if content, is := bytes.CutSuffix(records.Value, []byte{bytesMark}); is && created {
			_, err = a.task.Output.Write(content)
		} else {
			err = kernel.ErrDamaged
		}
		err = cmp.Or(err, a.alive())
	}
	return false, cmp.Or(err, records.Err())
}
