package shuffle

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

func TestADumpedOutputLoadsWithItsDigestUnlessItIsDamaged(t *testing.T) {
	const partitions = 3
	builder := func(memory int64) *Builder {
		store := NewStore(t.TempDir(), NewMemory(memory))
		t.Cleanup(store.Close)
		return NewBuilder(store, partitions, new([]byte))
	}
	made := builder(leastChunk)
	var partitioner kernel.Partitioner
	partitioner.Start(partitions, false, made.Keep)
	partitioner.Add(0, []byte("a"), []byte("1"))
	partitioner.Add(2, []byte("b"), []byte("2"))
	require.NoError(t, partitioner.Finish())
	output := made.Output()
	var dump bytes.Buffer
	require.NoError(t, output.Dump(&dump))

	loads := func(data []byte) bool {
		onDisk := builder(0)
		return onDisk.Load(bytes.NewReader(data), output.Sizes()) == nil && onDisk.Output().Digest == output.Digest
	}
	require.True(t, loads(dump.Bytes()))
	for i := range dump.Len() {
		flipped := slices.Clone(dump.Bytes())
		flipped[i] ^= 4
		unusedChecksum := i < partitions*kernel.IndexEntry && i%kernel.IndexEntry >= 4
		require.Equal(t, unusedChecksum, loads(flipped), "byte %d", i)
		require.False(t, loads(dump.Bytes()[:i]))
	}
}
