// Package protocol is how the engine talks to a job's process, in whichever runtime.
//
// The two take turns on a Link. The engine answers Hello with Compile, and then sends Run for
// one task after another. The job answers each with Done or Failed. Meanwhile it sends its
// output, and asks for whatever it needs.
package protocol

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Kind says what a frame holds. A frame is its kind, its length in 32 little-endian bits, and that.
type Kind byte

// From the engine.
const (
	Compile Kind = iota + 1 // a Job
	Run                     // a kernel.Order
	Source                  // a kernel.Source, for the batches that follow
	Batch                   // a BatchHeader, before the Data of the batch
	Data                    // what was asked for
	End                     // in place of Data, after the last of the input
)

// From the job.
const (
	Hello     Kind = iota + 0x81 // it has started
	More                         // asks for input
	Broadcast                    // asks for one by its number
	SideFile                     // asks for one by its name
	Pairs                        // for the shuffle: each is its partition as a varint, and a record
	Bytes                        // for the current file
	Create                       // the name of the next file
	Key                          // a kernel.Key, before a careful task takes it
	Done                         // a kernel.Program, or a kernel.Report
	Failed                       // a kernel.Fault
)

// Variable is set in the environment of a job's process.
const Variable = "SHOAL_JOB"

// No side file has a slash in its name, so these cannot be taken for one.
const (
	TextPrefix = "text/"   // asks for a side file as text: in UTF-8, without a mark or CRs
	ScriptFile = "/script" // is a script itself, as text
)

// Mark ends what the job has printed for one answer, on a line of its own.
const Mark = "\x00shoal"

// FrameBytes is about how much output or sorted input goes in one frame, and stays in the cache.
const FrameBytes = 256 << 10

// BatchBytes of input, and up to FrameBytes more, make a turn worth its two switches of process.
const BatchBytes = 2*FrameBytes - 4<<10

// maxFrame allows for one more record of the largest size.
const maxFrame = 2*plan.MaxRecord + 2*FrameBytes

// maxMessage bounds all frames but those of records, since decoding JSON can take a hundred times its size.
const maxMessage = 1 << 20

// ErrFrameSize shows that what was sent is no frame.
var ErrFrameSize = errors.New("a frame is over the limit")

// Job is what a process is to compile.
type Job struct {
	Version int
	Code    plan.Code
	Shape   plan.Shape
}

// BatchHeader is a batch's Offset, Line and Lines, each in 64 little-endian bits.
type BatchHeader [3]int64

// Conn is one end. A failed write shows at the next Receive.
type Conn struct {
	link    Link
	header  [5]byte
	payload []byte
	fresh   bool // Data is never overwritten
}

// NewConn returns the end that is at a link.
func NewConn(link Link) *Conn { return &Conn{link: link} }

// Send queues a frame.
func (c *Conn) Send(kind Kind, payload []byte) {
	_, _ = c.link.Write(binary.LittleEndian.AppendUint32(append(c.header[:0], byte(kind)), uint32(len(payload))))
	_, _ = c.link.Write(payload)
}

// SendJSON is Send for a message.
func SendJSON[T any](c *Conn, kind Kind, message T) {
	payload, _ := json.Marshal(message) // every message can be encoded
	c.Send(kind, payload)
}

// Receive sends what is queued, and returns the next frame, which is valid until the next call.
func (c *Conn) Receive() (Kind, []byte, error) {
	if _, err := io.ReadFull(c.link, c.header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.LittleEndian.Uint32(c.header[1:])
	kind := Kind(c.header[0])
	bulk := kind == Data || kind == Pairs || kind == Bytes
	if size > maxFrame || size > maxMessage && !bulk {
		return 0, nil, ErrFrameSize
	}
	if window, ok := c.link.(*Window); ok && bulk && (kind != Data || c.fresh) {
		if data := window.peek(int(size)); data != nil && kind == Data {
			return kind, bytes.Clone(data), nil
		} else if data != nil { // the engine only ever copies these
			return kind, data, nil
		}
	}
	if kind == Data && c.fresh {
		data := make([]byte, size)
		_, err := io.ReadFull(c.link, data)
		return kind, data, err
	}
	if cap(c.payload) > 16*FrameBytes && size < FrameBytes {
		c.payload = nil // grown for a huge record
	}
	c.payload = slices.Grow(c.payload[:0], int(size))[:size]
	_, err := io.ReadFull(c.link, c.payload)
	return kind, c.payload, err
}

// SendBatch answers More.
func (c *Conn) SendBatch(b kernel.Batch) {
	header, _ := binary.Append(nil, binary.LittleEndian, BatchHeader{b.Offset, int64(b.Line), int64(b.Lines)}) // its size is fixed
	c.Send(Batch, header)
	c.Send(Data, b.Text)
}
