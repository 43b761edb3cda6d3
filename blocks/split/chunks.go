package split

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/snappy"
	"github.com/pierrec/lz4/v4"
)

// Hadoop frames Snappy and LZ4 in its own way. A run starts with its plain size, and has as
// many chunks as make that up, each after its stored size. Sizes are 32-bit big-endian.
const (
	writtenChunk = 128 << 10 // fits the buffer that Hadoop reads with
	largestChunk = 64 << 20
)

var errChunk = errors.New("a chunk has an impossible size")

type chunkCodec struct {
	encode func(room, plain []byte) ([]byte, error)
	// decode must not give more than the room's length.
	decode func(room, stored []byte) ([]byte, error)
}

var snappyChunks = chunkCodec{
	encode: func(room, plain []byte) ([]byte, error) { return snappy.Encode(room, plain), nil },
	decode: func(room, stored []byte) ([]byte, error) {
		if size, err := snappy.DecodedLen(stored); err != nil || size > len(room) {
			return nil, errChunk
		}
		return snappy.Decode(room, stored)
	},
}

var lz4Chunks = chunkCodec{
	encode: func(room, plain []byte) ([]byte, error) {
		n, err := lz4.CompressBlock(plain, room, nil)
		return room[:n], err
	},
	decode: func(room, stored []byte) ([]byte, error) {
		n, err := lz4.UncompressBlock(stored, room)
		return room[:max(n, 0)], err
	},
}

type chunkReader struct {
	stored io.Reader
	codec  chunkCodec

	left        uint32 // of the run
	chunk, room []byte
	plain       []byte
}

func (r *chunkReader) Read(p []byte) (int, error) {
	for len(r.plain) == 0 {
		if r.left == 0 {
			if err := binary.Read(r.stored, binary.BigEndian, &r.left); err != nil {
				return 0, err
			}
		} else if err := r.readChunk(); errors.Is(err, io.EOF) {
			return 0, io.ErrUnexpectedEOF
		} else if err != nil {
			return 0, err
		}
	}
	n := copy(p, r.plain)
	r.plain = r.plain[n:]
	return n, nil
}

func (r *chunkReader) readChunk() (err error) {
	var size uint32
	if err := binary.Read(r.stored, binary.BigEndian, &size); err != nil {
		return err
	} else if size == 0 || size > largestChunk {
		return errChunk
	}
	room := int(min(r.left, largestChunk))
	r.chunk, r.room = slices.Grow(r.chunk[:0], int(size))[:size], slices.Grow(r.room[:0], room)[:room]
	if _, err = io.ReadFull(r.stored, r.chunk); err == nil {
		r.plain, err = r.codec.decode(r.room, r.chunk)
	}
	r.left -= uint32(len(r.plain))
	return err
}

// chunkWriter gives each run one chunk.
type chunkWriter struct {
	to    io.Writer
	codec chunkCodec

	plain, room []byte
}

func (w *chunkWriter) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		if len(w.plain) == writtenChunk {
			err = w.writeRun()
		}
		taken := min(len(p)-n, writtenChunk-len(w.plain))
		w.plain, n = append(w.plain, p[n:n+taken]...), n+taken
	}
	return n, err
}

func (w *chunkWriter) Close() error { return w.writeRun() }

func (w *chunkWriter) writeRun() error {
	if len(w.plain) == 0 {
		return binary.Write(w.to, binary.BigEndian, uint32(0))
	} else if w.room == nil {
		w.room = make([]byte, 2*writtenChunk)
	}
	chunk, err := w.codec.encode(w.room, w.plain)
	if err == nil {
		err = binary.Write(w.to, binary.BigEndian, [2]uint32{uint32(len(w.plain)), uint32(len(chunk))})
	}
	if w.plain = w.plain[:0]; err == nil {
		_, err = w.to.Write(chunk)
	}
	return err
}
