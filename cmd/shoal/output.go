package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

// notef writes one line to stderr.
func notef(format string, args ...any) { noteTo(os.Stderr, format, args...) }

func noteTo(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, "shoal:", oneLine(fmt.Sprintf(format, args...)))
}

func oneLine(text string) string {
	return printable(strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "; "))
}

// printable escapes control characters, so that names and records stay text on a terminal.
func printable(text string) string {
	if !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

func jsonEncoder(w io.Writer, margin string) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetIndent(margin, "  ")
	encoder.SetEscapeHTML(false)
	return encoder
}

func printJSON[T any](value T) error { return jsonEncoder(os.Stdout, "").Encode(value) }

// reportJSON prints a result only if --json asks for it.
func reportJSON[T any](a *app, value T) error {
	if !a.json {
		return nil
	}
	return printJSON(value)
}

// printList prints items as they come: as a JSON list, or a line each.
func printList[T any](a *app, each func(show func(T) error) error, line func(T) string) error {
	var encoded bytes.Buffer
	out, encoder := bufio.NewWriter(os.Stdout), jsonEncoder(&encoded, "  ")
	before, end := "[", "[]\n"
	err := each(func(item T) error {
		if !a.json {
			_, err := fmt.Fprintln(out, printable(line(item)))
			return err
		}
		encoded.Reset()
		if err := encoder.Encode(item); err != nil {
			return err
		}
		_, err := fmt.Fprintf(out, "%s\n  %s", before, bytes.TrimSpace(encoded.Bytes()))
		before, end = ",", "\n]\n"
		return err
	})
	if a.json && err == nil {
		_, _ = out.WriteString(end) // Flush reports a failure
	}
	return cmp.Or(err, out.Flush())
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
