package split

import (
	"bufio"
	"compress/bzip2"
	"errors"
	"io"
	"path"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/shoalmr/shoal/dht/fault"
)

const (
	decodeBuffer = 64 << 10
	// maxZstdWindow is the most that the zstd command accepts by default.
	maxZstdWindow = 128 << 20
)

// Compression is a way in which a whole file is packed, named by its extension.
type Compression string

// The compressions that can be unpacked.
const (
	Plain Compression = ""
	Gzip  Compression = ".gz"
	Bzip2 Compression = ".bz2"
	Zstd  Compression = ".zst"
)

// CompressionOf tells from a file's name how it is packed.
func CompressionOf(name string) Compression {
	switch c := Compression(strings.ToLower(path.Ext(name))); c {
	case Gzip, Bzip2, Zstd:
		return c
	default:
		return Plain
	}
}

// Damaged is the error of a file that could not be unpacked.
func (c Compression) Damaged(file string, cause error) error {
	return fault.Errorf(fault.Invalid, "%s is cut short, damaged or not a %s file (%v); copy it again, or leave it out", file, c, cause)
}

// Unpack returns a file's bytes without its compression.
func (c Compression) Unpack(stored io.Reader) (io.ReadCloser, error) {
	if c == Plain {
		return io.NopCloser(stored), nil
	}
	buffered := bufio.NewReaderSize(stored, decodeBuffer)
	if _, err := buffered.Peek(1); errors.Is(err, io.EOF) {
		return io.NopCloser(buffered), nil // an empty file is empty under any name
	} else if err != nil {
		return nil, err
	}
	switch c {
	case Gzip:
		return gzip.NewReader(buffered)
	case Bzip2:
		return io.NopCloser(bzip2.NewReader(buffered)), nil
	default:
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
}
