package store

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
)

func someBlocks(n int) (plains [][]byte) {
	for i := range n {
		plains = append(plains, noise(byte(i), 1000))
	}
	return plains
}

// want makes these the only blocks that files use.
func (s *testStore) want(plains ...[]byte) {
	clear(s.wanted)
	for _, position := range at(plains...) {
		s.wanted[position] = []place.Policy{{Copies: 3}}
	}
}

func (s *testStore) writes() []Write {
	s.t.Helper()
	writes, err := s.Writes()
	require.NoError(s.t, err)
	return writes
}

func TestEndingAWriteKeepsOnlyWhatFilesAndOtherWritesNeed(t *testing.T) {
	s, b := newStore(t), someBlocks(5)
	s.put(1, b[0], b[1])
	s.put(1, b[2], b[3])
	s.put(2, b[4])
	s.hold(2, b[2])
	s.want(b[0])
	require.NoError(t, s.Free(at(b...)))
	require.NotContains(t, s.has(b...), false)

	require.ElementsMatch(t, at(b[0], b[2]), s.end(1, false))
	require.Equal(t, []bool{true, false, true, false, true}, s.has(b...))
	require.Empty(t, s.describe(b[0]).Holds)
	require.False(t, s.describe(b[0]).Garbage())
	require.Len(t, s.writes(), 1)

	s.want()
	require.True(t, s.describe(b[0]).Garbage())
	require.NoError(t, s.Free(at(b...)))
	require.Equal(t, []bool{false, false, true, false, true}, s.has(b...))
}

func TestRenewalTellsOpenWritesFromEndedAndAbandonedOnes(t *testing.T) {
	s := newStore(t)
	for write := range byte(3) {
		s.put(write+1, noise(0, 10))
	}
	s.end(2, false)
	s.end(3, true)
	s.restart()
	for write, want := range map[byte][]bool{1: {true, false}, 2: {false, false}, 3: {false, true}, 4: {false, false}} {
		open, abandoned, err := s.Renew(block.WriteID{write}, false)
		require.NoError(t, err)
		require.Equal(t, want, []bool{open, abandoned}, "write %d", write)
	}
}

func TestASealedStoreTakesNoBlocksOrHolds(t *testing.T) {
	s, b := newStore(t), someBlocks(2)
	s.put(1, b[0])
	used := s.tidy()
	require.NoError(t, s.Seal(true))
	_, holding := s.Hold(at(b[0]), nil)
	for _, err := range []error{holding, s.tryPut(2, b[1])} {
		require.True(t, fault.Is(err, fault.Unavailable), err)
	}
	require.Equal(t, used, s.tidy())
	require.NoError(t, s.Seal(false))
	s.put(2, b[1])
}

func TestADropIsCalledOffForBlocksThatSomeoneComesToCountOn(t *testing.T) {
	s, b := newStore(t), someBlocks(6)
	s.put(1, b...)
	drop, described, err := s.BeginDrop(at(b[:5]...))
	require.NoError(t, err)
	require.Len(t, described, 5)

	s.hold(2, b[1])
	s.put(2, b[2])
	_, err = s.Hold(at(b[3]), nil) // it only vouches
	require.NoError(t, err)
	dropped, err := drop.Finish(at(b[0], b[1], b[2], b[3], b[5])) // the last was never part of it
	require.NoError(t, err)
	require.Equal(t, 1, dropped)
	require.Equal(t, []bool{false, true, true, true, true, true}, s.has(b...))
	require.Empty(t, s.dropping)
}

func TestALaterDropDoesNotReviveOneThatWasCalledOff(t *testing.T) {
	s, plain := newStore(t), noise(0, 10)
	s.put(1, plain)
	earlier, _, err := s.BeginDrop(at(plain))
	require.NoError(t, err)
	s.hold(2, plain)
	later, _, err := s.BeginDrop(at(plain))
	require.NoError(t, err)
	for want, drop := range []*Drop{earlier, later} {
		dropped, err := drop.Finish(at(plain))
		require.NoError(t, err)
		require.Equal(t, want, dropped)
	}
}

func TestTidyRewritesAPackOnlyWhenItPaysAndRemovesAnEmptyOne(t *testing.T) {
	s, b := newStore(t), someBlocks(20)
	s.put(1, b...)
	full, packs := s.tidy(), s.packs()
	s.want(b[1:]...)
	s.end(1, false)
	require.Equal(t, full, s.tidy())
	require.Equal(t, packs, s.packs())

	s.want(b[10:]...)
	require.NoError(t, s.Free(at(b...)))
	s.restart()
	require.InEpsilon(t, full/2, s.tidy(), 0.01)
	require.Len(t, s.packs(), 1)
	s.reads(b[10:]...)
	_, err := s.tryRead(b[0])
	require.True(t, fault.Is(err, fault.NotFound), err)

	s.want()
	require.NoError(t, s.Free(at(b...)))
	require.Zero(t, s.tidy())
	require.Empty(t, s.packs())
}

func TestTidyLosesNothingOfADamagedPack(t *testing.T) {
	s, b := newStore(t), someBlocks(3)
	s.put(1, b...)
	s.hold(2, b[0], b[1])
	require.NoError(t, flip(s.packs()[0], 500))
	s.end(1, false)
	before := s.tidy()
	s.reads(b[1])
	require.Equal(t, at(b[0]), s.damaged)

	s.put(2, b[0])
	require.Less(t, s.tidy(), before)
	s.reads(b[0], b[1])
	require.Equal(t, []block.Hold{holdOf(2)}, s.describe(b[1]).Holds)
}

func TestTheLimitRefusesBlocksButNotMakingRoom(t *testing.T) {
	s, b := newStore(t), someBlocks(6)
	s.limit = new(int64(4500))
	s.restart()
	s.put(1, b[:4]...)
	used := s.tidy()
	require.Equal(t, Usage{Used: used, Free: 4500 - used}, s.Usage())
	err := s.tryPut(2, b[4])
	require.True(t, fault.Is(err, fault.Full), err)
	require.Equal(t, used, s.tidy())

	s.limit = new(int64(3500))
	s.restart()
	require.Equal(t, Usage{Used: used, Over: used - 3500}, s.Usage())
	_, err = s.NewPack()
	require.True(t, fault.Is(err, fault.Full), err)

	s.want(b[:2]...)
	s.end(1, false)
	s.tidy()
	s.put(2, b[4])
	s.reads(b[0], b[1], b[4])
}

func TestSpansAgreeOnlyOnExactlyTheIntactBlocks(t *testing.T) {
	s, b := newStore(t), someBlocks(8)
	slices.SortFunc(b, func(x, y []byte) int { return at(x)[0].Compare(at(y)[0]) })
	s.put(1, b[0])
	lost := s.packs()[0]
	s.put(1, b[1], b[2], b[3], b[4], b[6], b[7])
	span := func(indexes ...int) (span Span) {
		for _, i := range indexes {
			span.Add(at(b[i])[0])
		}
		return span
	}
	spans := []Span{span(0, 1, 2), span(2, 3, 4), span(7), span(1, 3), span(4, 5, 6), span(3, 5, 6), span(5)}
	agrees, err := s.Agrees(spans)
	require.NoError(t, err)
	require.Equal(t, []bool{true, true, true, false, false, false, false}, agrees)

	require.NoError(t, os.Remove(lost))
	agrees, err = s.Agrees(spans[:2])
	require.NoError(t, err)
	require.Equal(t, []bool{false, true}, agrees)
}

func TestAfterPagesThroughEveryBlockInOrder(t *testing.T) {
	s, b := newStore(t), someBlocks(7)
	s.put(1, b...)
	seen := []member.Position{{}}
	for range 4 {
		page, err := s.After(seen[len(seen)-1], 3)
		require.NoError(t, err)
		require.LessOrEqual(t, len(page), 3)
		for _, found := range page {
			seen = append(seen, found.At)
		}
	}
	require.Equal(t, slices.SortedFunc(slices.Values(at(b...)), member.Position.Compare), seen[1:])
}
