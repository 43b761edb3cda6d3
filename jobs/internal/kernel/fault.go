package kernel

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shoalmr/shoal/jobs/plan"
)

// shownBytes is how much of a record an error quotes.
const shownBytes = 200

// Key is a key that a reducer takes.
type Key struct {
	// Bytes starts each of its records' keys in the shuffle, or with Whole is all of them.
	Bytes []byte
	Whole bool
	Text  string
	// Alone is set unless the records of the key come one by one.
	Alone bool
}

// Fault is a failure of the job's own code.
type Fault struct {
	Message string
	Where   string // the job's file and line
	Trace   string // as Go prints a stack

	At     *int64 // the offset of the record that the code was at
	Record *Batch `json:"-"` // that record, once the engine has looked it up
	Key    *Key
}

// Brief returns the key with no more bytes than it takes to show it and find it.
func (k Key) Brief() *Key {
	const longest = 4 << 10
	if len(k.Bytes) > longest {
		k.Bytes, k.Whole = k.Bytes[:longest], false
	}
	k.Text = Brief(k.Text)
	return &k
}

// Brief returns the fault as it goes into an error.
func (f *Fault) Brief() *Fault {
	brief := Fault{Message: Brief(f.Message), Where: Brief(f.Where), At: f.At}
	if f.Key != nil {
		brief.Key = f.Key.Brief()
	}
	return &brief
}

// Brief bounds what a job's code can put in an error.
func Brief(text string) string {
	const longest = 600
	if len(text) > longest {
		return text[:longest] + "…"
	}
	return text
}

// Placed reports whether the fault names its record or key.
func (f *Fault) Placed() bool { return f.Record != nil || f.Key != nil }

// Error puts the line of code, the place in the input and the record first.
func (f *Fault) Error() string {
	parts := []string{f.Where, "", f.Message}
	if f.Record != nil {
		parts[1] = f.Record.Describe()
	} else if f.Key != nil {
		parts[1] = "at the key " + Quote(f.Key.Text)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// Describe says where a batch's first record is, and quotes it.
func (b Batch) Describe() string {
	record, _ := b.Source.Cut(b.Text)
	switch s := b.Source; {
	case s.Format.Kind == plan.File:
		return "at the file " + s.File
	case s.Format.Kind == plan.Fixed:
		return fmt.Sprintf("at byte %d of %s, %s", b.Offset, s.File, Quote(record))
	case s.Start == 0:
		return fmt.Sprintf("at line %d of %s, %s", b.Line+1, s.File, Quote(record))
	default:
		return fmt.Sprintf("at line %d after byte %d of %s, %s", b.Line+1, s.Start, s.File, Quote(record))
	}
}

// Quote quotes the start of a record.
func Quote[T string | []byte](record T) string {
	if len(record) > shownBytes {
		return fmt.Sprintf("%q…", record[:shownBytes])
	}
	return fmt.Sprintf("%q", record)
}

// Locate sets Where to the first frame of the trace that is in a file of the module.
func (f *Fault) Locate(module string) {
	for line := range strings.Lines(f.Trace) {
		if place, own := strings.CutPrefix(line, "\t"+module+"/"); own && module != "" && f.Where == "" {
			f.Where, _, _ = strings.Cut(strings.TrimSpace(place), " +0x")
			f.Where, _, _ = strings.Cut(f.Where, " fp=")
		}
	}
}
