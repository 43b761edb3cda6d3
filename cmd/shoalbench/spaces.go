package main

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"math"
	"unicode"
	"unicode/utf8"
)

const scriptTextSize = 100_000_000

// generateSpacedText makes the start of the text fit for every word count. Go's
// and Starlark's split at Unicode's white space too, and teaching the rivals that
// would slow them. Once it is all ASCII, the two kinds of word are the same.
func generateSpacedText(limit int64) func(context.Context, *bench, string) error {
	return func(ctx context.Context, b *bench, path string) error {
		if err := b.provide(ctx, textInput); err != nil {
			return err
		}
		return eachDataFile(ctx, textPath(b), func(text io.Reader) error {
			return writeFile(path, func(w io.Writer) error { return copySpaced(w, text, limit) })
		})
	}
}

// copySpaced copies whole lines up to a limit, with blankWideSpaces applied.
func copySpaced(w io.Writer, text io.Reader, limit int64) error {
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, 1<<20), math.MaxInt)
	lines.Split(scanWithLineEnd)
	for lines.Scan() {
		line := lines.Bytes()
		if limit -= int64(len(line)); limit < 0 {
			break
		}
		blankWideSpaces(line)
		if _, err := w.Write(line); err != nil {
			return err
		}
	}
	return lines.Err()
}

func scanWithLineEnd(data []byte, atEOF bool) (int, []byte, error) {
	end := bytes.IndexByte(data, '\n') + 1
	if end == 0 && atEOF {
		end = len(data)
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}

// blankWideSpaces turns each byte of white space beyond ASCII into a plain space.
func blankWideSpaces(line []byte) {
	for i, first := range line {
		if first < utf8.RuneSelf {
			continue
		}
		if r, size := utf8.DecodeRune(line[i:]); unicode.IsSpace(r) {
			copy(line[i:i+size], "    ")
		}
	}
}
