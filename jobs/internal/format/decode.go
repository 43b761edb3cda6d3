package format

import (
	"bufio"
	"compress/bzip2"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/shoalmr/shoal/blocks/split"
)

const (
	decodeBuffer = 64 << 10
	// maxZstdWindow is the most that the zstd command accepts by default.
	maxZstdWindow = 128 << 20
)

// unpack returns a file's bytes without its compression.
func unpack(compression split.Compression, stored io.Reader) (io.ReadCloser, error) {
	if compression == split.Plain {
		return io.NopCloser(stored), nil
	}
	buffered := bufio.NewReaderSize(stored, decodeBuffer)
	if _, err := buffered.Peek(1); errors.Is(err, io.EOF) {
		return io.NopCloser(buffered), nil // an empty file is empty under any name
	} else if err != nil {
		return nil, err
	}
	switch compression {
	case split.Gzip:
		return gzip.NewReader(buffered)
	case split.Bzip2:
		return io.NopCloser(bzip2.NewReader(buffered)), nil
	default:
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
}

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
