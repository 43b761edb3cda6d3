package fabric

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLink(t *testing.T) {
	play(t, "bandwidth is shared in one direction", func(s *scene) {
		secondAtA, secondAtB := s.connect()
		s.SetLink(s.a, s.b, Link{Latency: latency, Bandwidth: maxSegmentSize})
		full := strings.Repeat("x", maxSegmentSize)
		s.write(s.atA, full+full)
		s.write(secondAtA, full)
		s.write(s.atB, full)
		s.reads(s.atA, full, latency)
		s.reads(s.atB, full, time.Second)
		s.reads(s.atB, full, time.Second)
		s.reads(secondAtB, full, time.Second)
	})
	play(t, "Heal frees bytes queued on a slow link", func(s *scene) {
		s.SetLink(s.a, s.b, Link{Bandwidth: 1})
		s.write(s.atA, "hello")
		inASecond(s.Heal)
		s.reads(s.atB, "hello", time.Second+latency)
	})
	play(t, "a loss holds up what is behind it", func(s *scene) {
		s.SetLink(s.a, s.b, Link{Loss: 0.5})
		const text = "the quick brown fox jumps over the lazy dog"
		for _, letter := range text {
			s.write(s.atA, string(letter))
		}
		s.NoError(s.atA.Close())
		got, err := io.ReadAll(s.atB)
		s.NoError(err)
		s.Equal(text, string(got))
	})
	play(t, "total loss is a very long delay", func(s *scene) {
		s.SetLink(s.a, s.b, Link{Loss: 1})
		s.write(s.atA, "x")
		s.reads(s.atB, "x", minRetransmitTimeout*(1<<maxLosses-1))
	})
}

func TestLossFollowsTheSeed(t *testing.T) {
	delays := func(seed uint64) (delays []time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			s := newScene(t, seed)
			s.SetDefaultLink(Link{Latency: latency, Loss: 0.25})
			for range 1000 {
				start := time.Now()
				s.write(s.atA, "x")
				s.NoError(errOf(s.atB.Read(make([]byte, 1))))
				delays = append(delays, time.Since(start)-latency)
			}
		})
		return delays
	}
	first, counts := delays(1), map[time.Duration]int{}
	require.Equal(t, first, delays(1))
	require.NotEqual(t, first, delays(2))
	for _, delay := range first {
		counts[delay]++
	}
	const timeout = 200*time.Millisecond + 2*latency
	require.InDelta(t, 750, counts[0], 50)
	require.InDelta(t, 188, counts[timeout], 40)
	require.InDelta(t, 47, counts[3*timeout], 25)
}

func TestCut(t *testing.T) {
	play(t, "holds bytes and closes one way", func(s *scene) {
		s.write(s.atA, "arrived")
		time.Sleep(latency)
		s.write(s.atA, "under way, ")
		s.Cut(s.a, s.b)
		s.write(s.atA, "held")
		s.write(s.atB, "back")
		s.reads(s.atA, "back", latency)
		s.NoError(s.atA.Close())
		s.reads(s.atB, "arrived", 0)
		s.hearsNothing(s.atB)
		inASecond(s.Heal)
		s.reads(s.atB, "under way, held", time.Second+latency)
		s.readFails(s.atB, io.EOF, 0)
	})
	play(t, "either direction hangs a dial", func(s *scene) {
		for _, hosts := range [][2]*Host{{s.a, s.b}, {s.b, s.a}} {
			s.Cut(hosts[0], hosts[1])
			s.dialEnds(context.DeadlineExceeded, time.Minute)
			inASecond(s.Heal)
			s.dialEnds(nil, time.Second+2*latency)
		}
	})
	play(t, "a partition cuts both ways, between groups only", func(s *scene) {
		s.Partition([]*Host{s.a, s.b}, []*Host{s.NewHost()})
		s.dialEnds(nil, 2*latency)
		s.Partition([]*Host{s.a}, []*Host{s.b})
		s.write(s.atA, "x")
		s.write(s.atB, "x")
		s.hearsNothing(s.atA)
		s.hearsNothing(s.atB)
	})
}
