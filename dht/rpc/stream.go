package rpc

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/multiformats/go-multistream"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/wire"
)

// Stream carries framed messages, and raw bytes between them. One goroutine
// may read while another writes.
type Stream struct {
	ctx     context.Context
	raw     network.Stream
	data    io.ReadWriter
	limit   int
	lists   wire.Limit
	name    string
	heard   func()
	release func()
}

// message is a value or the error that stands in for it.
type message[T any] struct {
	_     struct{} `cbor:",toarray"`
	Error *fault.Error
	Value T
}

// Dial starts a stream on a connection, with no regard to the peer's role or
// health. Only admission needs this; all else uses Protocol.Open.
func (p Protocol) Dial(ctx context.Context, conn network.Conn) (*Stream, error) {
	raw, err := conn.NewStream(ctx)
	if err != nil {
		return nil, err
	}
	if err := raw.SetProtocol(p.ID()); err != nil {
		_ = raw.Reset()
		return nil, err
	}
	// The protocol's name goes out with the first message, saving a round trip.
	return p.wrap(ctx, raw, multistream.NewMSSelect(raw, p.ID())), nil
}

func (p Protocol) wrap(ctx context.Context, raw network.Stream, data io.ReadWriter) *Stream {
	stop := context.AfterFunc(ctx, func() { _ = raw.Reset() })
	return &Stream{
		ctx:     ctx,
		raw:     raw,
		data:    data,
		limit:   p.Limit,
		lists:   [...]wire.Limit{member.Outsider: wire.Few, member.Volunteer: wire.Many, member.Member: wire.Plentiful}[min(p.Role, member.Member)],
		name:    raw.Conn().RemotePeer().String(),
		heard:   func() {},
		release: func() { stop() },
	}
}

// Peer returns the authenticated peer at the other end.
func (s *Stream) Peer() peer.ID { return s.raw.Conn().RemotePeer() }

// Read reads raw bytes.
func (s *Stream) Read(p []byte) (int, error) {
	n, err := s.data.Read(p)
	if n > 0 {
		// Any data is a sign of life, so a probe stuck behind a transfer on a
		// slow link does not condemn the peer.
		s.heard()
	}
	return n, s.explain(err)
}

// Write writes raw bytes.
func (s *Stream) Write(p []byte) (int, error) {
	n, err := s.data.Write(p)
	return n, s.explain(err)
}

// SetDeadline bounds all reads and writes.
func (s *Stream) SetDeadline(t time.Time) { _ = s.raw.SetDeadline(t) }

// SetReadDeadline bounds reads, and leaves writes alone.
func (s *Stream) SetReadDeadline(t time.Time) { _ = s.raw.SetReadDeadline(t) }

// Close ends the stream once what was written has been sent. Call it once.
func (s *Stream) Close() {
	s.release()
	_ = s.raw.Close() // the other end reports a stream that was cut short
}

// Abort breaks the stream at both ends. It may be called from any goroutine.
func (s *Stream) Abort() { _ = s.raw.Reset() }

// Fail sends err in place of the next message.
func (s *Stream) Fail(err error) {
	if send(s, message[*struct{}]{Error: fault.From(err)}) != nil {
		return
	}
	// The other end may be busy writing. Draining lets it get to its next read.
	_ = s.raw.CloseWrite()
	_ = s.raw.SetReadDeadline(time.Now().Add(drainTime))
	_, _ = io.CopyN(io.Discard, s.data, drainBytes)
}

const (
	drainTime  = 10 * time.Second
	drainBytes = 32 << 20
)

// explain marks a broken stream as the peer being unavailable.
func (s *Stream) explain(err error) error {
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return err
	case s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	}
	return fault.Errorf(fault.Unavailable, "lost peer %s: %v", s.name, err)
}

// Send writes one message.
func Send[T any](s *Stream, v T) error {
	return send(s, message[T]{Value: v})
}

func send[T any](s *Stream, m message[T]) error {
	body := wire.Encode(m)
	if len(body) > s.limit {
		return fault.Errorf(fault.Invalid, "a message of %d bytes is over the limit of %d", len(body), s.limit)
	}
	_, err := s.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// Receive reads one message, or the error that the other end sent in its
// place.
func Receive[T any](s *Stream) (T, error) {
	var none T
	var header [4]byte
	if _, err := io.ReadFull(s, header[:]); err != nil {
		return none, s.cutShort(err)
	}
	size := int64(binary.BigEndian.Uint32(header[:]))
	if size > int64(s.limit) {
		return none, fault.Errorf(fault.Invalid, "peer %s sent a message of %d bytes, over the limit of %d", s.name, size, s.limit)
	}
	// Memory follows the bytes that arrive, not the size that was claimed.
	var body bytes.Buffer
	if _, err := io.CopyN(&body, s, size); err != nil {
		return none, s.cutShort(err)
	}
	m, err := wire.DecodeWithin[message[T]](s.lists, body.Bytes())
	switch {
	case err != nil:
		return none, fault.Errorf(fault.Invalid, "peer %s sent %v", s.name, err)
	case m.Error != nil:
		return none, m.Error
	}
	return m.Value, nil
}

func (s *Stream) cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fault.Errorf(fault.Unavailable, "peer %s hung up", s.name)
	}
	return err
}
