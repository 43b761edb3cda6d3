package shuffle

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

// keep stores a piece of two partitions, each with one record.
func keep(t *testing.T, s *Store) (piece Piece) {
	t.Helper()
	var p kernel.Partitioner
	p.Start(2, false, func(size int, fill func([]byte)) (err error) {
		piece, err = s.Keep(size, 2, fill, new([]byte))
		return err
	})
	p.Add(1, []byte("second"), nil)
	p.Add(0, []byte("first"), nil)
	require.NoError(t, p.Finish())
	return piece
}

func secondKey(piece Piece) (string, error) {
	segment, err := piece.segment(1, new([2 * kernel.IndexEntry]byte))
	if err != nil {
		return "", err
	}
	data := make([]byte, segment.Size)
	err = segment.Read(data)
	key, _, _, _ := kernel.NextRecord(data)
	return string(key), err
}

func TestPiecesAreVerifiedOnceTheyHaveLeftMemory(t *testing.T) {
	full, roomy := NewStore(t.TempDir(), NewMemory(0)), NewStore(t.TempDir(), NewMemory(1<<30))
	defer full.Close()
	defer roomy.Close()
	spilled := keep(t, full)
	sent := make([]byte, spilled.size)
	require.NoError(t, spilled.read(sent, 0))
	for _, piece := range []Piece{spilled, keep(t, roomy)} {
		key, err := secondKey(piece)
		require.NoError(t, err)
		require.Equal(t, "second", key)
	}
	require.Nil(t, roomy.file)

	_, err := full.file.WriteAt([]byte("X"), int64(bytes.Index(sent, []byte("second"))))
	require.NoError(t, err)
	_, err = secondKey(spilled)
	require.ErrorIs(t, err, kernel.ErrDamaged)

	for _, at := range []int{kernel.IndexEntry + 3, len(sent) - 2} { // in the index, and in the key
		damaged := bytes.Clone(sent)
		damaged[at]++
		for _, s := range []*Store{full, roomy} {
			received, err := s.receive(bytes.NewReader(damaged), len(damaged), 2)
			require.NoError(t, err)
			_, err = secondKey(received)
			require.ErrorIs(t, err, kernel.ErrDamaged)
		}
	}
}

func TestAJobLeavesItsMemoryToTheNext(t *testing.T) {
	memory := NewMemory(leastChunk)
	first, second := NewStore(t.TempDir(), memory), NewStore(t.TempDir(), memory)
	defer second.Close()
	require.NotNil(t, keep(t, first).memory)
	require.Nil(t, keep(t, second).memory)
	first.Close()
	require.NotNil(t, keep(t, second).memory)
}
