package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/shoalmr/shoal/dht"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/home"
)

// DefaultHTTP is where the API listens if that port is free.
const DefaultHTTP = "127.0.0.1:7421"

const drainTime = 3 * time.Second

func (n *Node) listenHTTP(setting string) (net.Listener, error) {
	addr, err := net.ResolveTCPAddr("tcp", cmp.Or(setting, DefaultHTTP))
	if err != nil || !addr.IP.IsLoopback() {
		return nil, fmt.Errorf("cannot serve the API on %q; it is not encrypted, so give a loopback address such as %s", setting, DefaultHTTP)
	}
	listener, err := net.ListenTCP("tcp", addr)
	if err != nil && setting == "" {
		listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: addr.IP})
	}
	if err != nil {
		return nil, fmt.Errorf("cannot serve the API on %s: %w; choose another address with --http", addr, dht.BindCause(err))
	}
	n.onClose(func() error {
		_ = listener.Close() // the server may have closed it
		return nil
	})
	return listener, nil
}

func (n *Node) serveHTTP(h home.Home, listener net.Listener) error {
	access := home.Access{Address: listener.Addr().String(), Token: rand.Text(), PID: os.Getpid()}
	ctx, cancel := context.WithCancel(context.Background())
	server := &http.Server{
		Handler:           api.Handler(n.Peers, n.Files, n.Jobs, access.Token, func() { n.stop(nil) }),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
	}
	go func() { _ = server.Serve(listener) }() // it ends with the listener
	n.onClose(func() error {
		cancel()
		draining, stop := context.WithTimeout(context.Background(), drainTime)
		defer stop()
		_ = server.Shutdown(draining) // what is left is cut off next
		return server.Close()
	})
	if err := h.SaveAccess(access); err != nil {
		return err
	}
	n.onClose(h.RemoveAccess)
	return nil
}
