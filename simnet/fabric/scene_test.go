package fabric

import (
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	latency = 10 * time.Millisecond
	port    = 4001
)

// scene is a connection from host a to host b, which is still listening.
type scene struct {
	*require.Assertions
	*Network
	ctx      context.Context
	a, b     *Host
	listener net.Listener
	atA, atB net.Conn
}

func newScene(t *testing.T, seed uint64) *scene {
	s := &scene{Assertions: require.New(t), Network: New(seed), ctx: t.Context()}
	s.SetDefaultLink(Link{Latency: latency})
	s.a, s.b = s.NewHost(), s.NewHost()
	s.listen()
	s.atA, s.atB = s.connect()
	return s
}

func play(t *testing.T, name string, script func(*scene)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { script(newScene(t, 1)) })
	})
}

func (s *scene) listen() {
	var err error
	s.listener, err = s.b.Listen(port)
	s.NoError(err)
}

func (s *scene) dial() (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.ctx, time.Minute)
	defer cancel()
	return s.a.Dial(ctx, netip.AddrPortFrom(s.b.Addr(), port))
}

func (s *scene) connect() (atA, atB net.Conn) {
	atA, err := s.dial()
	s.NoError(err)
	atB, err = s.listener.Accept()
	s.NoError(err)
	return atA, atB
}

func (s *scene) write(c net.Conn, text string) {
	n, err := io.WriteString(c, text)
	s.NoError(err)
	s.Len(text, n)
}

func (s *scene) takes(want time.Duration, act func()) {
	start := time.Now()
	act()
	s.Equal(want, time.Since(start))
}

func (s *scene) reads(c net.Conn, want string, after time.Duration) {
	got := make([]byte, len(want))
	s.takes(after, func() { s.NoError(errOf(io.ReadFull(c, got))) })
	s.Equal(want, string(got))
}

func (s *scene) readFails(c net.Conn, want error, after time.Duration) {
	s.takes(after, func() { s.ErrorIs(errOf(c.Read(make([]byte, 1))), want) })
}

func (s *scene) dialEnds(want error, after time.Duration) {
	s.takes(after, func() { s.ErrorIs(errOf(s.dial()), want) })
}

func (s *scene) hearsNothing(c net.Conn) {
	s.NoError(c.SetReadDeadline(time.Now().Add(time.Hour)))
	s.readFails(c, os.ErrDeadlineExceeded, time.Hour)
	s.NoError(c.SetReadDeadline(time.Time{}))
}

func errOf[T any](_ T, err error) error { return err }

func inASecond(act func()) { time.AfterFunc(time.Second, act) }
