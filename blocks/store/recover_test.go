package store

import (
	"os"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/member"
)

func (s *testStore) loseIndex() {
	s.indexFS = vfs.NewMem()
	s.restart()
}

func (s *testStore) recovers(want int) {
	s.t.Helper()
	found, err := s.Recover(s.t.Context())
	require.NoError(s.t, err)
	require.Equal(s.t, want, found)
}

func TestALostIndexIsRebuiltFromThePacks(t *testing.T) {
	s, b := newStore(t), someBlocks(3)
	s.put(1, b[0], b[1])
	s.put(2, b[1], b[2])
	s.loseIndex()
	require.NotContains(t, s.has(b...), true)
	s.recovers(3)
	s.recovers(0)
	s.tidy()
	s.reads(b...)

	require.NoError(t, s.Free(at(b...)))
	require.NotContains(t, s.has(b...), false, "their names may be yet to come")
	s.want(b[2])
	writes := s.writes()
	require.Len(t, writes, 1)
	require.NoError(t, s.End(writes[0].ID, true, func([]member.Position) {}))
	require.Equal(t, []bool{false, false, true}, s.has(b...))
}

func TestRecoveryRemovesUnfinishedPacksOfEarlierRunsOnly(t *testing.T) {
	for name, spoil := range map[string]func(path string) error{
		"empty":            func(path string) error { return os.Truncate(path, 0) },
		"cut short":        func(path string) error { return os.Truncate(path, 500) },
		"damaged contents": func(path string) error { return flip(path, -packTail-5) },
	} {
		t.Run(name, func(t *testing.T) {
			s, b := newStore(t), someBlocks(2)
			s.put(1, b[0])
			require.NoError(t, spoil(s.packs()[0]))
			s.loseIndex()
			underWay, err := s.NewPack()
			require.NoError(t, err)
			s.recovers(0)
			require.Len(t, s.packs(), 1)

			ref := block.RefOf(b[1])
			require.NoError(t, block.Encode(underWay, ref.ID, b[1]))
			underWay.End(ref)
			require.NoError(t, underWay.Commit([]block.Hold{holdOf(1)}))
			s.reads(b[1])
			s.tidy()
		})
	}
}

func TestRecoveryLeavesOutADamagedBlock(t *testing.T) {
	s, b := newStore(t), someBlocks(3)
	s.put(1, b...)
	before := s.tidy()
	require.NoError(t, flip(s.packs()[0], 1500))
	s.loseIndex()
	s.recovers(2)
	require.Equal(t, []bool{true, false, true}, s.has(b...))
	require.Less(t, s.tidy(), before)
	s.reads(b[0], b[2])
}

func TestAPackOfAnotherVersionIsRefusedByNameAndKept(t *testing.T) {
	s := newStore(t)
	s.put(1, noise(0, 10))
	packs := s.packs()
	require.NoError(t, flip(packs[0], -1))
	s.loseIndex()
	_, err := s.Recover(t.Context())
	require.ErrorContains(t, err, packs[0])
	require.ErrorContains(t, err, "format version 254")
	require.Equal(t, packs, s.packs())
}
