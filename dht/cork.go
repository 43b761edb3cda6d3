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
// multiplexer where it would make one for each record of 16 KiB.
type corkedTLS struct{ sec.SecureTransport }

func newCorkedTLS(id protocol.ID, key crypto.PrivKey, muxers []upgrader.StreamMuxer) (*corkedTLS, error) {
	transport, err := tls.New(id, key, muxers)
	return &corkedTLS{transport}, err
}

func (t *corkedTLS) SecureInbound(ctx context.Context, raw net.Conn, id peer.ID) (sec.SecureConn, error) {
	return secureCorked(ctx, t.SecureTransport.SecureInbound, raw, id)
}

func (t *corkedTLS) SecureOutbound(ctx context.Context, raw net.Conn, id peer.ID) (sec.SecureConn, error) {
	return secureCorked(ctx, t.SecureTransport.SecureOutbound, raw, id)
}

func secureCorked(ctx context.Context, secure func(context.Context, net.Conn, peer.ID) (sec.SecureConn, error), raw net.Conn, id peer.ID) (sec.SecureConn, error) {
	below := &cork{Conn: raw}
	conn, err := secure(ctx, below, id)
	if err != nil {
		return nil, err
	}
	return &corkedConn{SecureConn: conn, below: below}, nil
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
	writing sync.Mutex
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
