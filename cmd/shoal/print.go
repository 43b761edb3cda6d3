package main

import (
	"bytes"
	"io"
	"os"

	"github.com/shoalmr/shoal/jobs"
)

// printParts prints an output whose parts copyPart can write, with their header only once.
func printParts(output jobs.Listing, copyPart func(w io.Writer, part int) error) (err error) {
	var header []byte
	for part := 0; part < len(output.Names) && err == nil; part++ {
		if output.Headed {
			err = copyPart(&headerFilter{shown: &header}, part)
		} else {
			err = copyPart(os.Stdout, part)
		}
	}
	return err
}

// headerFilter prints one part, but not its first line if that has just been shown.
type headerFilter struct {
	shown  *[]byte
	line   []byte
	passed bool
}

func (f *headerFilter) Write(p []byte) (int, error) {
	rest := p
	if !f.passed {
		end := bytes.IndexByte(p, '\n') + 1
		if f.passed = end > 0; !f.passed {
			f.line = append(f.line, p...)
			return len(p), nil
		}
		if f.line, rest = append(f.line, p[:end]...), p[end:]; !bytes.Equal(f.line, *f.shown) {
			*f.shown, rest = f.line, append(bytes.Clone(f.line), rest...)
		}
	}
	_, err := os.Stdout.Write(rest)
	return len(p), err
}
