package shuffle

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

const fuzzedPartitions = 2

func addPieces(f *testing.F) {
	records := kernel.AppendRecord(nil, []byte("key"), []byte("value"))
	piece := append(make([]byte, fuzzedPartitions*kernel.IndexEntry), records...)
	kernel.PutIndexEntry(piece[kernel.IndexEntry:], len(records), kernel.Checksum(records))
	f.Add(piece)
	f.Add(bytes.Repeat([]byte{0xff}, 20))
}

func FuzzAPeersPieceGivesOnlyCheckedSegments(f *testing.F) {
	addPieces(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) < fuzzedPartitions*kernel.IndexEntry {
			return // its size is refused before it is read
		}
		store := NewStore("", NewMemory(1<<30))
		defer store.Close()
		piece, err := store.receive(bytes.NewReader(data), len(data), fuzzedPartitions)
		require.NoError(t, err)
		for i := range fuzzedPartitions {
			segment, err := piece.segment(i, new([2 * kernel.IndexEntry]byte))
			if err != nil {
				continue
			}
			if records, err := segment.View(); err == nil {
				_, checksum := kernel.ReadIndexEntry(data[i*kernel.IndexEntry:])
				require.Equal(t, checksum, kernel.Checksum(records))
			}
		}
	})
}

func FuzzASavedPieceIsRefusedOrWhollyInItsSegments(f *testing.F) {
	addPieces(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		store := NewStore("", NewMemory(1<<30))
		defer store.Close()
		builder, size := NewBuilder(store, fuzzedPartitions, new([]byte)), 0
		if builder.Load(bytes.NewReader(data), []int{len(data)}) != nil {
			return
		}
		for i := range fuzzedPartitions {
			segment, err := builder.Output().Pieces[0].segment(i, new([2 * kernel.IndexEntry]byte))
			require.NoError(t, err)
			size += kernel.IndexEntry + segment.Size
		}
		require.Len(t, data, size)
	})
}
