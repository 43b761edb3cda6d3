package main

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/node/api"
)

// growingFile stands for a stored file, of which only the blocks' sizes matter.
type growingFile struct{ api.Stat }

type zeros struct{}

func (zeros) ReadAt(p []byte, _ int64) (int, error) {
	clear(p)
	return len(p), nil
}

// grow syncs an append, and returns how much that sent.
func (f *growingFile) grow(t *testing.T, by int64) int64 {
	t.Helper()
	f.Size += by
	rest, _, err := afterKept(io.NewSectionReader(zeros{}, 0, f.Size), f.Stat, len(f.Blocks))
	require.NoError(t, err)
	for again := rest.Size() - by; again > 0; f.Blocks = f.Blocks[:len(f.Blocks)-1] {
		again -= int64(f.Blocks[len(f.Blocks)-1].Size)
	}
	for left := int(rest.Size()); left > 0; left -= f.BlockSize {
		f.Blocks = append(f.Blocks, api.Block{Size: min(left, f.BlockSize)})
	}
	return rest.Size()
}

func TestAnAppendOfOnePercentSendsUnderThree(t *testing.T) {
	t.Parallel()
	for _, size := range []int64{1000, 1 << 20, 9 << 20, 100 << 20, 1 << 30} {
		f := growingFile{api.Stat{Entry: api.Entry{BlockSize: 8 << 20}}}
		f.grow(t, size)
		for range 100 {
			require.Less(t, f.grow(t, f.Size/100), f.Size*3/100, "from %d bytes", size)
		}
	}
}

func TestManySmallAppendsMakeFewBlocks(t *testing.T) {
	t.Parallel()
	for _, step := range []int64{1, 100, 10_000, 1 << 20} {
		f := growingFile{api.Stat{Entry: api.Entry{BlockSize: 8 << 20}}}
		var sent int64
		for range 10_000 {
			sent += f.grow(t, step)
		}
		require.Less(t, sent/10_000, step+f.Size/100, "in steps of %d", step)
		require.Less(t, len(f.Blocks), 2*int(f.Size/int64(f.BlockSize))+40, "in steps of %d", step)
	}
}

func TestKeptBlocksSayWhetherTheyEndALine(t *testing.T) {
	t.Parallel()
	stored := api.Stat{Entry: api.Entry{BlockSize: 4}, Blocks: []api.Block{{Size: 4}}}
	for text, want := range map[string]string{"abc\nd": " 1 false", "abcde": " 1 true", "abc\r\n": " 1 true"} {
		rest, records, err := afterKept(io.NewSectionReader(bytes.NewReader([]byte(text)), 0, 5), stored, 1)
		require.NoError(t, err)
		require.EqualValues(t, 1, rest.Size())
		require.Equal(t, want, records[api.KeepRecord], "%q", text)
	}
}
