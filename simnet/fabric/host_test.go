package fabric

import (
	"context"
	"io"
	"net"
	"syscall"
	"testing"
	"time"
)

func TestFreeze(t *testing.T) {
	play(t, "reads wait", func(s *scene) {
		s.b.Freeze()
		s.write(s.atA, "x")
		inASecond(s.b.Thaw)
		s.reads(s.atB, "x", time.Second)
	})
	play(t, "dials to it wait in the backlog", func(s *scene) {
		s.b.Freeze()
		s.dialEnds(nil, 2*latency)
		inASecond(s.b.Thaw)
		s.takes(time.Second, func() { s.NoError(errOf(s.listener.Accept())) })
	})
	play(t, "writes and closes wait", func(s *scene) {
		s.write(s.atB, "before")
		s.b.Freeze()
		s.write(s.atB, "during")
		s.NoError(s.atB.Close())
		s.NoError(s.listener.Close())
		s.reads(s.atA, "before", latency)
		s.hearsNothing(s.atA)
		s.dialEnds(nil, 2*latency)
		s.b.Thaw()
		s.reads(s.atA, "during", latency)
		s.readFails(s.atA, io.EOF, 0)
		s.dialEnds(syscall.ECONNREFUSED, 2*latency)
	})
	play(t, "its dials wait", func(s *scene) {
		s.a.Freeze()
		inASecond(s.a.Thaw)
		s.dialEnds(nil, time.Second+2*latency)
	})
	play(t, "Kill loses what waited", func(s *scene) {
		s.b.Freeze()
		s.write(s.atB, "x")
		s.NoError(s.atB.Close())
		s.b.Kill()
		s.b.Thaw()
		s.readFails(s.atA, syscall.ECONNRESET, latency)
	})
}

func TestDeath(t *testing.T) {
	for name, die := range map[string]func(*Host){"Kill": (*Host).Kill, "PowerOff": (*Host).PowerOff} {
		play(t, name+" fails the host's own calls", func(s *scene) {
			l, err := s.a.Listen(port)
			s.NoError(err)
			s.Cut(s.a, s.b)
			blocked := make(chan error)
			go func() { blocked <- errOf(l.Accept()) }()
			go func() { blocked <- errOf(s.atA.Read(make([]byte, 1))) }()
			inASecond(func() { die(s.a) })
			s.dialEnds(net.ErrClosed, time.Second)
			s.ErrorIs(<-blocked, net.ErrClosed)
			s.ErrorIs(<-blocked, net.ErrClosed)
			s.ErrorIs(errOf(s.atA.Write([]byte("x"))), net.ErrClosed)
		})
		play(t, name+" is for ever, but the address lives on", func(s *scene) {
			s.SetLink(s.a, s.b, Link{Latency: time.Second})
			old := s.a
			die(old)
			reborn := old.PowerOn()
			s.Equal(old.Addr(), reborn.Addr())
			s.ErrorIs(errOf(old.Listen(port)), net.ErrClosed)
			s.dialEnds(net.ErrClosed, 0)
			die(old)
			s.a = reborn
			s.dialEnds(nil, time.Second+latency)
			s.Cut(s.a, s.b)
			die(s.a)
			s.a = s.a.PowerOn()
			s.dialEnds(context.DeadlineExceeded, time.Minute)
		})
	}
	play(t, "Kill resets after what was sent", func(s *scene) {
		s.write(s.atB, "last")
		s.b.Kill()
		s.reads(s.atA, "last", latency)
		s.readFails(s.atA, syscall.ECONNRESET, 0)
		s.ErrorIs(errOf(s.atA.Write([]byte("x"))), syscall.ECONNRESET)
		s.dialEnds(syscall.ECONNREFUSED, 2*latency)
	})
	play(t, "PowerOff is silent until PowerOn", func(s *scene) {
		s.write(s.atB, "last")
		s.b.PowerOff()
		s.reads(s.atA, "last", latency)
		s.write(s.atA, "x")
		s.hearsNothing(s.atA)
		s.dialEnds(context.DeadlineExceeded, time.Minute)
		s.b = s.b.PowerOn()
		s.readFails(s.atA, syscall.ECONNRESET, 2*latency)
		s.listen()
		s.connect()
	})
	play(t, "PowerOn lets a hanging dial through", func(s *scene) {
		s.b.PowerOff()
		inASecond(func() { _, _ = s.b.PowerOn().Listen(port) })
		s.dialEnds(nil, time.Second+2*latency)
	})
	play(t, "an idle end learns of a power cycle by writing", func(s *scene) {
		s.Cut(s.b, s.a)
		s.write(s.atB, "lost")
		s.b.PowerOn()
		s.Heal()
		s.hearsNothing(s.atA)
		s.write(s.atA, "x")
		s.readFails(s.atA, syscall.ECONNRESET, 2*latency)
	})
}
