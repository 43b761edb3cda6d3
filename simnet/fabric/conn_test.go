package fabric

import (
	"io"
	"net"
	"net/netip"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"
)

func TestDialAndListen(t *testing.T) {
	play(t, "addresses", func(s *scene) {
		s.Equal("10.0.0.1", s.a.Addr().String())
		s.Equal("10.0.0.2:4001", s.listener.Addr().(*net.TCPAddr).String())
		s.Equal(s.listener.Addr(), s.atA.RemoteAddr())
		s.Equal(s.atA.LocalAddr(), s.atB.RemoteAddr())
		s.ErrorIs(errOf(s.b.Listen(port)), syscall.EADDRINUSE)
		l, err := s.b.Listen(0)
		s.NoError(err)
		s.NotZero(l.Addr().(*net.TCPAddr).Port)
	})
	play(t, "a dial takes a round trip", func(s *scene) {
		s.SetLink(s.b, s.a, Link{Latency: time.Second})
		s.dialEnds(nil, time.Second+latency)
	})
	play(t, "an unknown address refuses", func(s *scene) {
		s.ErrorIs(errOf(s.a.Dial(s.ctx, netip.AddrPortFrom(s.b.Addr().Next(), port))), syscall.ECONNREFUSED)
	})
	play(t, "closing resets the backlog and frees the port", func(s *scene) {
		waiting, err := s.dial()
		s.NoError(err)
		s.NoError(s.listener.Close())
		s.readFails(waiting, syscall.ECONNRESET, latency)
		s.dialEnds(syscall.ECONNREFUSED, 2*latency)
		s.listen()
	})
	play(t, "closing wakes Accept", func(s *scene) {
		inASecond(func() { _ = s.listener.Close() })
		s.ErrorIs(errOf(s.listener.Accept()), net.ErrClosed)
	})
}

func TestConn(t *testing.T) {
	play(t, "Write copies and counts", func(s *scene) {
		b := []byte("hello")
		s.takes(0, func() { s.NoError(errOf(s.atA.Write(b))) })
		clear(b)
		s.reads(s.atB, "he", latency)
		s.reads(s.atB, "llo", 0)
		s.Equal([]int64{5, 0}, []int64{s.a.Sent(), s.b.Sent()})
	})
	play(t, "deadlines", func(s *scene) {
		inASecond(func() { _ = s.atA.SetDeadline(time.Now().Add(time.Second)) })
		s.readFails(s.atA, os.ErrDeadlineExceeded, 2*time.Second)
		var timeout net.Error
		s.ErrorAs(errOf(s.atA.Write([]byte("x"))), &timeout)
		s.True(timeout.Timeout())
		s.NoError(s.atA.SetWriteDeadline(time.Time{}))
		s.write(s.atA, "x")
		s.readFails(s.atA, os.ErrDeadlineExceeded, 0)
	})
	play(t, "Close wakes Read", func(s *scene) {
		inASecond(func() { _ = s.atA.Close() })
		s.readFails(s.atA, net.ErrClosed, time.Second)
		s.ErrorIs(errOf(s.atA.Write([]byte("x"))), net.ErrClosed)
		s.ErrorIs(s.atA.Close(), net.ErrClosed)
	})
	play(t, "the other end reads the rest, and its writes come to fail", func(s *scene) {
		s.write(s.atA, "bye")
		s.NoError(s.atA.Close())
		s.write(s.atB, "x")
		time.Sleep(2*latency - time.Nanosecond)
		s.write(s.atB, "x")
		time.Sleep(time.Nanosecond)
		s.ErrorIs(errOf(s.atB.Write([]byte("x"))), syscall.ECONNRESET)
		s.reads(s.atB, "bye", 0)
		s.readFails(s.atB, io.EOF, 0)
	})
	play(t, "connections need no goroutines and are forgotten", func(s *scene) {
		before := runtime.NumGoroutine()
		conns := []net.Conn{s.atA, s.atB}
		for range 100 {
			atA, atB := s.connect()
			s.write(atA, "x")
			conns = append(conns, atA, atB)
		}
		s.LessOrEqual(runtime.NumGoroutine(), before)
		s.Cut(s.a, s.b)
		for _, c := range conns[:100] {
			s.NoError(c.Close())
		}
		s.a.Kill()
		s.b.PowerOff()
		s.Empty(s.a.conns)
		s.Empty(s.b.conns)
		for _, p := range s.paths {
			s.Empty(p.pipes)
		}
	})
}
