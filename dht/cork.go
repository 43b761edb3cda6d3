package dht

import (
	"context"
	"net"
	"sync"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/core/sec"
	"github.com/libp2p/go-libp2p/p2p/net/upgrader"
	tls "github.com/libp2p/go-libp2p/p2p/security/tls"
)

// corkedTLS is libp2p's TLS, making one system call for each message of the
// multiplexer where it would make one for each record of 16 KiB. It also reports
// each arrival, even for a stream whose reader is stuck behind a slow link.
type corkedTLS struct {
	sec.SecureTransport
	heard func(peer.ID)
}

func newCorkedTLS(heard func(peer.ID)) func(protocol.ID, crypto.PrivKey, []upgrader.StreamMuxer) (*corkedTLS, error) {
	return func(id protocol.ID, key crypto.PrivKey, muxers []upgrader.StreamMuxer) (*corkedTLS, error) {
		transport, err := tls.New(id, key, muxers)
		return &corkedTLS{transport, heard}, err
	}
}

func (t *corkedTLS) SecureInbound(ctx context.Context, raw net.Conn, id peer.ID) (sec.SecureConn, error) {
	return t.secure(ctx, t.SecureTransport.SecureInbound, raw, id)
}

func (t *corkedTLS) SecureOutbound(ctx context.Context, raw net.Conn, id peer.ID) (sec.SecureConn, error) {
	return t.secure(ctx, t.SecureTransport.SecureOutbound, raw, id)
}

func (t *corkedTLS) secure(ctx context.Context, secure func(context.Context, net.Conn, peer.ID) (sec.SecureConn, error), raw net.Conn, id peer.ID) (sec.SecureConn, error) {
	below := &cork{Conn: raw}
	conn, err := secure(ctx, below, id)
	if err != nil {
		return nil, err
	}
	return &corkedConn{SecureConn: conn, below: below, heard: t.heard}, nil
}

var corkBuffers = sync.Pool{New: func() any { return new([]byte) }}

// cork holds back what TLS writes while held is set.
type cork struct {
	net.Conn
	mu   sync.Mutex
	held *[]byte
}

func (c *cork) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held == nil {
		return c.Conn.Write(p)
	}
	*c.held = append(*c.held, p...)
	return len(p), nil
}

type corkedConn struct {
	sec.SecureConn
	below   *cork
	heard   func(peer.ID)
	writing sync.Mutex
}

func (c *corkedConn) Read(p []byte) (int, error) {
	n, err := c.SecureConn.Read(p)
	if n > 0 {
		c.heard(c.RemotePeer())
	}
	return n, err
}

// Close breaks a write that is blocked, as TLS does for its own.
func (c *corkedConn) Close() error {
	if !c.writing.TryLock() {
		return c.below.Close()
	}
	defer c.writing.Unlock()
	return c.SecureConn.Close()
}

func (c *corkedConn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	held := corkBuffers.Get().(*[]byte)
	defer corkBuffers.Put(held)
	c.below.mu.Lock()
	c.below.held, *held = held, (*held)[:0]
	c.below.mu.Unlock()

	n, err := c.SecureConn.Write(p)

	c.below.mu.Lock()
	defer c.below.mu.Unlock()
	if c.below.held = nil; err == nil {
		_, err = c.below.Conn.Write(*held)
	}
	return n, err
}
