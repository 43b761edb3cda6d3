package store

import (
	"bytes"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/fault"
)

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(dir)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func put(t *testing.T, s *Store, plain []byte, hold block.Hold) error {
	t.Helper()
	ref := block.RefOf(plain)
	pending, err := s.Create(ref)
	require.NoError(t, err)
	require.NoError(t, block.Encode(pending, ref.ID, plain))
	return pending.Commit(hold)
}

func eachSize(t *testing.T, test func(t *testing.T, plain []byte, ref block.Ref)) {
	for name, size := range map[string]int{"in the database": smallBlock, "in a file": smallBlock + 1} {
		plain := bytes.Repeat([]byte("x"), size)
		t.Run(name, func(t *testing.T) { test(t, plain, block.RefOf(plain)) })
	}
}

func TestBlocksAndHoldsOutliveARestart(t *testing.T) {
	eachSize(t, func(t *testing.T, plain []byte, ref block.Ref) {
		dir, first, second := t.TempDir(), block.Hold{Write: block.WriteID{1}, File: 7}, block.Hold{Write: block.WriteID{2}}
		s := open(t, dir)
		require.True(t, fault.Is(s.Hold(ref, first), fault.NotFound))
		require.NoError(t, put(t, s, plain, first))
		require.NoError(t, s.Hold(ref, second))
		require.NoError(t, s.Close())

		s = open(t, dir)
		holds, err := s.Holds(ref.ID)
		require.NoError(t, err)
		require.Equal(t, []block.Hold{first, second}, holds)
		r, err := s.Read(ref)
		require.NoError(t, err)
		defer r.Close()
		got, err := io.ReadAll(r)
		require.NoError(t, err)
		require.Equal(t, plain, got)
	})
}

func TestABlockGoesWithItsLastHold(t *testing.T) {
	eachSize(t, func(t *testing.T, plain []byte, ref block.Ref) {
		s, first, second := open(t, t.TempDir()), block.Hold{Write: block.WriteID{1}}, block.Hold{Write: block.WriteID{2}}
		require.NoError(t, put(t, s, plain, first))
		require.NoError(t, put(t, s, plain, second))
		require.NoError(t, s.Abandon(first.Write))
		require.True(t, s.Sound(ref))
		require.NoError(t, s.Abandon(second.Write))
		require.False(t, s.Has(ref))

		require.ErrorContains(t, put(t, s, plain, first), "abandoned", "a block that comes late")
		require.False(t, s.Has(ref))
	})
}

func TestRotIsNoticedAndReplaced(t *testing.T) {
	s, plain := open(t, t.TempDir()), bytes.Repeat([]byte("x"), 1<<20)
	ref := block.RefOf(plain)
	require.NoError(t, put(t, s, plain, block.Hold{}))
	require.NoError(t, os.Truncate(s.path(ref.ID), 20))
	require.True(t, s.Has(ref))
	require.False(t, s.Sound(ref))
	require.NoError(t, put(t, s, plain, block.Hold{}))
	require.True(t, s.Sound(ref))
}
