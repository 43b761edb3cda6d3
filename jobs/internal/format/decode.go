package format

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/shoalmr/shoal/blocks/rows"
	"github.com/shoalmr/shoal/blocks/split"
)

const decodeBuffer = 64 << 10

// withoutMark drops the byte-order mark at a file's start, turning UTF-16 into UTF-8. start is
// the offset of what is left.
func withoutMark(text io.Reader) (_ io.Reader, start int64, _ error) {
	// The smallest buffer passes large reads straight through.
	buffered := bufio.NewReaderSize(text, 0)
	head, err := buffered.Peek(len(rows.Mark))
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, 0, err
	case split.IsUTF16(head):
		return transform.NewReader(bufio.NewReaderSize(buffered, decodeBuffer), unicode.BOMOverride(transform.Nop)), 0, nil
	case string(head) == rows.Mark:
		_, _ = buffered.Discard(len(rows.Mark)) // they are in the buffer
		start = int64(len(rows.Mark))
	}
	return buffered, start, nil
}

// PlainText returns a text as lines are read: without a byte-order mark, and with LF for their ends.
func PlainText(content []byte) ([]byte, error) {
	text, _, err := withoutMark(bytes.NewReader(content))
	if err == nil {
		content, err = io.ReadAll(text)
	}
	return normalize(content), err
}
