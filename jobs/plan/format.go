package plan

import (
	"fmt"
	"strconv"
	"strings"
)

// MaxRecord is the most bytes in a record of the input, or in a key or a value.
const MaxRecord = 256 << 20

// Kind is a way in which a file holds records.
type Kind uint8

// The kinds.
const (
	Lines Kind = iota // in an output, pairs with tabs between their fields
	CSV
	JSONL
	File  // a whole file is one record
	Fixed // records have one size, and nothing between them
)

var kindNames = []string{"lines", "csv", "jsonl", "file", "fixed"}

func (k Kind) String() string { return kindNames[k] }

// Format says how to read an input, or to write an output.
type Format struct {
	Kind Kind
	Size int // of a Fixed record

	Delimiter byte // 0 for whichever a file has, or for a comma in an output
	NoHeader  bool
	Raw       bool // formulas are written as they are
	Piecemeal bool // a File may have any size, and comes in as many batches as that takes
}

// Valid reports whether ParseFormat could have returned the format.
func (f Format) Valid() bool {
	return f.Kind <= Fixed && f.Size >= 0 && f.Size <= MaxRecord && (f.Size > 0) == (f.Kind == Fixed)
}

var delimiterNames = map[string]byte{"comma": ',', "semicolon": ';', "tab": '\t', "pipe": '|'}

// ParseFormat reads a format such as "lines", "csv:semicolon:noheader" or "fixed:100".
// The empty text is "lines".
func ParseFormat(text string) (f Format, err error) {
	name, options, _ := strings.Cut(strings.ToLower(text), ":")
	switch name {
	case "fixed":
		f.Kind = Fixed
		if f.Size, err = strconv.Atoi(options); err != nil || !f.Valid() {
			return f, fmt.Errorf("the format fixed needs a size of up to %d bytes, as in fixed:100", MaxRecord)
		}
		return f, nil
	case "csv":
		return parseCSV(Format{Kind: CSV}, options)
	case "tsv":
		return parseCSV(Format{Kind: CSV, Delimiter: '\t'}, options)
	}
	kind, known := map[string]Kind{"": Lines, "lines": Lines, "text": Lines, "jsonl": JSONL, "file": File, "files": File}[name]
	if !known || options != "" {
		return f, fmt.Errorf("there is no format %q; choose from lines, csv, tsv, jsonl, fixed:N and file, or for output files", text)
	}
	return Format{Kind: kind}, nil
}

func parseCSV(f Format, options string) (Format, error) {
	for option := range strings.SplitSeq(options, ":") {
		switch {
		case option == "noheader":
			f.NoHeader = true
		case option == "raw":
			f.Raw = true
		case delimiterNames[option] != 0:
			f.Delimiter = delimiterNames[option]
		case option != "":
			return f, fmt.Errorf("csv has no option %q; choose from comma, semicolon, tab, pipe, noheader and raw", option)
		}
	}
	return f, nil
}
