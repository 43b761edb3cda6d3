package format

import (
	"bufio"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/shoalmr/shoal/blocks/split"
)

const decodeBuffer = 64 << 10

// withoutMark drops the byte-order mark at a file's start, turning UTF-16 into UTF-8.
func withoutMark(text io.Reader) (io.Reader, error) {
	const utf8Mark = "\xef\xbb\xbf"
	// The smallest buffer passes large reads straight through.
	buffered := bufio.NewReaderSize(text, 0)
	head, err := buffered.Peek(len(utf8Mark))
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case split.IsUTF16(head):
		return transform.NewReader(bufio.NewReaderSize(buffered, decodeBuffer), unicode.BOMOverride(transform.Nop)), nil
	case string(head) == utf8Mark:
		_, _ = buffered.Discard(len(utf8Mark)) // they are in the buffer
	}
	return buffered, nil
}
