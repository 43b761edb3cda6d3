package protocol

import (
	"bufio"
	"encoding/binary"
	"io"
)

// Link carries bytes both ways, one way at a time. Reading sends what has been written.
type Link interface {
	io.ReadWriter
	// Flush sends what has been written, when more is to follow.
	Flush() error
}

// Pipes returns a link that copies through the system.
func Pipes(in io.Reader, out io.Writer) Link {
	return pipes{bufio.NewReaderSize(in, 512), bufio.NewWriterSize(out, 4<<10)}
}

type pipes struct {
	in *bufio.Reader
	*bufio.Writer
}

func (p pipes) Read(into []byte) (int, error) {
	if err := p.Flush(); err != nil {
		return 0, err
	}
	return p.in.Read(into)
}

// WindowBytes is the size of the memory that a Window's two ends share.
const WindowBytes = 4 * FrameBytes

// WindowFile is the descriptor of that memory in a job's process. The pipes come before it.
const WindowFile = 5

// Window is a link through shared memory, which costs a third of what pipes do. Those only
// pass the turn: 32 little-endian bits, for twice the bytes that are waiting, plus one if their
// writer wants the turn back.
type Window struct {
	memory []byte
	in     io.Reader
	out    io.Writer

	written int
	unread  []byte
	owed    bool // the other end waits for the turn
	signal  [4]byte
	err     error
}

// NewWindow returns one end of a window.
func NewWindow(memory []byte, in io.Reader, out io.Writer) *Window {
	return &Window{memory: memory, in: in, out: out}
}

// pass gives the other end its turn, and waits for this one's.
func (w *Window) pass(signal int) {
	if (w.written > 0 || w.owed) && w.err == nil {
		binary.LittleEndian.PutUint32(w.signal[:], uint32(signal))
		_, w.err = w.out.Write(w.signal[:])
	}
	if w.written = 0; w.err == nil {
		_, w.err = io.ReadFull(w.in, w.signal[:])
	}
	got := binary.LittleEndian.Uint32(w.signal[:])
	if w.err == nil && got/2 > uint32(len(w.memory)) {
		w.err = ErrFrameSize
	} else if w.err == nil {
		w.unread, w.owed = w.memory[:got/2], got%2 == 1
	}
}

func (w *Window) Write(p []byte) (n int, _ error) {
	for n < len(p) && w.err == nil {
		if w.written == len(w.memory) {
			_ = w.Flush() // its error is kept
		}
		copied := copy(w.memory[w.written:], p[n:])
		w.written, n = w.written+copied, n+copied
	}
	return n, w.err
}

// Flush returns once the other end has read all.
func (w *Window) Flush() error {
	if w.written > 0 {
		w.pass(2*w.written + 1)
	}
	return w.err
}

func (w *Window) Read(into []byte) (int, error) {
	for len(w.unread) == 0 {
		if w.pass(2 * w.written); w.err != nil {
			return 0, w.err
		}
	}
	n := copy(into, w.unread)
	w.unread = w.unread[n:]
	return n, nil
}

// peek is Read without a copy, or returns nil. The other end could change the bytes meanwhile.
func (w *Window) peek(size int) (data []byte) {
	if size <= len(w.unread) {
		data, w.unread = w.unread[:size:size], w.unread[size:]
	}
	return data
}
