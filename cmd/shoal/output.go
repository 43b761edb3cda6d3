package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

// notef writes one line to stderr.
func notef(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "shoal:", printable(strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "; ")))
}

// printable escapes control characters, so that names and records stay text on a terminal.
func printable(text string) string {
	if !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

func printJSON[T any](value T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// table aligns rows of cells.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t *table) print() error {
	var text strings.Builder
	for _, row := range *t {
		for i, cell := range row {
			if i > 0 {
				text.WriteByte('\t')
			}
			text.WriteString(printable(cell))
		}
		text.WriteByte('\n')
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	if _, err := out.Write([]byte(text.String())); err != nil {
		return err
	}
	return out.Flush()
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func sizeText(bytes int64) string { return humanize.Bytes(uint64(bytes)) }

// counted writes a number with its noun, as in "1 file" and "2 files".
func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return humanize.Comma(int64(n)) + " " + many
}

const timeLayout = "2006-01-02 15:04:05"
