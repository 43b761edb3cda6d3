package split

import (
	"bufio"
	"compress/bzip2"
	"errors"
	"io"
	"path"
	"strings"

	bzip2writer "github.com/dsnet/compress/bzip2"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/shoalmr/shoal/dht/fault"
)

const (
	decodeBuffer = 64 << 10
	// maxZstdWindow is the most that the zstd command accepts by default.
	maxZstdWindow = 128 << 20
)

// Compression is a way in which a whole file is packed, named by its extension.
type Compression string

// The compressions. The last three are Hadoop's.
const (
	Plain   Compression = ""
	Gzip    Compression = ".gz"
	Bzip2   Compression = ".bz2"
	Zstd    Compression = ".zst"
	Deflate Compression = ".deflate"
	Snappy  Compression = ".snappy"
	LZ4     Compression = ".lz4"
)

// The snappy and lz4 commands give their files the same extensions as Hadoop gives its
// own, and start them so.
const snappyFrame, lz4Frame = "\xff\x06\x00\x00", "\x04\x22\x4d\x18"

// CompressionOf tells from a file's name how it is packed.
func CompressionOf(name string) Compression {
	switch c := Compression(strings.ToLower(path.Ext(name))); c {
	case Gzip, Bzip2, Zstd, Deflate, Snappy, LZ4:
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
	head, err := buffered.Peek(len(lz4Frame))
	if len(head) == 0 && errors.Is(err, io.EOF) {
		return io.NopCloser(buffered), nil // an empty file is empty under any name
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch c {
	case Gzip:
		return gzip.NewReader(buffered)
	case Bzip2:
		return io.NopCloser(bzip2.NewReader(buffered)), nil
	case Deflate:
		return &zlibStreams{stored: buffered}, nil
	case Snappy:
		if string(head) == snappyFrame {
			return io.NopCloser(snappy.NewReader(buffered)), nil
		}
		return io.NopCloser(&chunkReader{stored: buffered, codec: snappyChunks}), nil
	case LZ4:
		if string(head) == lz4Frame {
			return io.NopCloser(lz4.NewReader(buffered)), nil
		}
		return io.NopCloser(&chunkReader{stored: buffered, codec: lz4Chunks}), nil
	default:
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
}

// Pack returns a writer of a compressed file, which is whole once the writer is closed.
func (c Compression) Pack(to io.Writer) (io.WriteCloser, error) {
	switch c {
	case Gzip:
		return gzip.NewWriter(to), nil
	case Bzip2:
		return bzip2writer.NewWriter(to, nil)
	case Zstd:
		return zstd.NewWriter(to, zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true))
	case Deflate:
		return zlib.NewWriter(to), nil
	case Snappy:
		return &chunkWriter{to: to, codec: snappyChunks}, nil
	case LZ4:
		return &chunkWriter{to: to, codec: lz4Chunks}, nil
	default:
		return unpacked{to}, nil
	}
}

type unpacked struct{ io.Writer }

func (unpacked) Close() error { return nil }

// zlibStreams reads on where one stream ends, as in parts that were joined.
type zlibStreams struct {
	stored *bufio.Reader
	stream io.ReadCloser
}

func (z *zlibStreams) Read(p []byte) (n int, err error) {
	if z.stream == nil {
		if _, err := z.stored.Peek(1); err != nil {
			return 0, err
		}
		if z.stream, err = zlib.NewReader(z.stored); err != nil {
			return 0, err
		}
	}
	if n, err = z.stream.Read(p); err == io.EOF { //nolint:errorlint // only a bare EOF is an end
		z.stream, err = nil, nil
	}
	return n, err
}

func (*zlibStreams) Close() error { return nil }
