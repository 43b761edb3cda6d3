package block

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"hash/crc32"
	"io"
	"sync"

	"github.com/minio/minlz"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/wire"
)

// An encoded block is the magic and a version byte, then a frame for each
// FrameSize of plain bytes. A frame is its stored length and a CRC-32C, both
// 32-bit little-endian, and the stored bytes: MinLZ if they are fewer than the
// plain ones, else the plain ones.
const (
	// FrameSize is small enough to be decoded within the processor's cache.
	FrameSize     = 256 << 10
	magic         = "SHB"
	formatVersion = 1
	frameHeader   = 8
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type frameBuffer [frameHeader + FrameSize + 1<<10]byte

var frameBuffers = sync.Pool{New: func() any { return new(frameBuffer) }}

// checksum also covers the block's ID and the frame's place, so that sound
// bytes in the wrong place are caught.
func checksum(id ID, offset int, stored []byte) uint32 {
	return crc32.Update(crc32.Checksum(id[:], castagnoli)+uint32(offset), castagnoli, stored)
}

// Encode writes the encoding of a block, a frame at a time.
func Encode(w io.Writer, id ID, plain []byte) error {
	if _, err := w.Write(append([]byte(magic), formatVersion)); err != nil {
		return err
	}
	frame := frameBuffers.Get().(*frameBuffer)
	defer frameBuffers.Put(frame)
	body := frame[frameHeader:]
	for offset := 0; offset < len(plain); offset += FrameSize {
		part := plain[offset:min(offset+FrameSize, len(plain))]
		stored := minlz.TryEncode(body, part, minlz.LevelSuperFastSIMD)
		if stored == nil || len(stored) >= len(part)-len(part)/16 {
			stored = part
		}
		stored = body[:copy(body, stored)]
		binary.LittleEndian.PutUint32(frame[:], uint32(len(stored)))
		binary.LittleEndian.PutUint32(frame[4:], checksum(id, offset, stored))
		if _, err := w.Write(frame[:frameHeader+len(stored)]); err != nil {
			return err
		}
	}
	return nil
}

// Decoder reads the plain bytes of one encoded block, and not a byte past it.
// Each frame's checksum is verified before any of its bytes are returned.
type Decoder struct {
	from    io.Reader
	ref     Ref
	offset  int // of the next frame
	hash    hash.Hash
	stored  *frameBuffer
	spare   *frameBuffer // for callers that read less than a frame
	pending []byte
}

// NewDecoder returns a decoder for a block from this peer's own disk, whose
// hash was verified on arrival.
func NewDecoder(from io.Reader, ref Ref) *Decoder {
	return &Decoder{from: from, ref: ref, stored: frameBuffers.Get().(*frameBuffer)}
}

// NewHashingDecoder returns a decoder for a block from another peer. Its bytes
// can be trusted only once all have been read without error.
func NewHashingDecoder(from io.Reader, ref Ref) *Decoder {
	d := NewDecoder(from, ref)
	d.hash = sha256.New()
	return d
}

// Release gives the decoder's buffers back. It cannot be used afterwards.
func (d *Decoder) Release() {
	frameBuffers.Put(d.stored)
	if d.spare != nil {
		frameBuffers.Put(d.spare)
	}
	*d = Decoder{}
}

// Drain reads and verifies the rest of the block.
func (d *Decoder) Drain() error {
	for d.offset < d.ref.Size {
		if err := d.nextFrame(d.spareFrame()); err != nil {
			return err
		}
	}
	return nil
}

func (d *Decoder) Read(p []byte) (int, error) {
	if len(d.pending) == 0 {
		size := d.frameSize()
		if size == 0 {
			return 0, io.EOF
		}
		if len(p) >= size {
			if err := d.nextFrame(p[:size:size]); err != nil {
				return 0, err
			}
			return size, nil
		}
		plain := d.spareFrame()
		if err := d.nextFrame(plain); err != nil {
			return 0, err
		}
		d.pending = plain
	}
	n := copy(p, d.pending)
	d.pending = d.pending[n:]
	return n, nil
}

func (d *Decoder) frameSize() int { return min(FrameSize, d.ref.Size-d.offset) }

func (d *Decoder) spareFrame() []byte {
	if d.spare == nil {
		d.spare = frameBuffers.Get().(*frameBuffer)
	}
	return d.spare[:d.frameSize()]
}

func (d *Decoder) nextFrame(plain []byte) error {
	if d.offset == 0 {
		if err := d.readMagic(); err != nil {
			return err
		}
	}
	header := d.stored[:frameHeader]
	if err := d.fill(header); err != nil {
		return err
	}
	size, sum := binary.LittleEndian.Uint32(header), binary.LittleEndian.Uint32(header[4:])
	if size > uint32(len(plain)) {
		return d.damaged("a frame is too long")
	}
	stored, compressed := plain, int(size) < len(plain)
	if compressed {
		stored = d.stored[frameHeader:][:size]
	}
	if err := d.fill(stored); err != nil {
		return err
	}
	if checksum(d.ref.ID, d.offset, stored) != sum {
		return d.damaged("a checksum is wrong")
	}
	if compressed && !decompress(plain, stored) {
		return d.damaged("a frame does not decompress")
	}
	d.offset += len(plain)
	if d.hash != nil {
		d.hash.Write(plain)
		if d.offset == d.ref.Size && ID(d.hash.Sum(nil)) != d.ref.ID {
			return d.damaged("its hash is wrong")
		}
	}
	return nil
}

func decompress(plain, stored []byte) bool {
	if size, err := minlz.DecodedLen(stored); err != nil || size != len(plain) {
		return false
	}
	decoded, err := minlz.Decode(plain, stored)
	copy(plain, decoded) // free when it was decoded in place
	return err == nil
}

func (d *Decoder) readMagic() error {
	head := d.stored[:len(magic)+1]
	if err := d.fill(head); err != nil {
		return err
	}
	if string(head[:len(magic)]) != magic {
		return d.damaged("it does not start as a block does")
	}
	return wire.CheckVersion("a block", int(head[len(magic)]), formatVersion)
}

func (d *Decoder) fill(p []byte) error {
	_, err := io.ReadFull(d.from, p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return d.damaged("it is cut short")
	}
	return err
}

func (d *Decoder) damaged(why string) error {
	return fault.Errorf(fault.Corrupt, "block %s is damaged: %s", d.ref.ID, why)
}
