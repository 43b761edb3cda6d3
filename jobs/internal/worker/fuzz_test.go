package worker

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

func FuzzASavedResultsHeaderIsCheckedBeforeItIsUsed(f *testing.F) {
	var seed bytes.Buffer
	require.NoError(f, writeFramed(&seed, header{Sizes: []int{16, 300}}))
	f.Add(seed.Bytes())
	f.Add([]byte{1, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		from := bytes.NewReader(data)
		if _, err := readFramed[header](from); err == nil {
			_, checksum := kernel.ReadIndexEntry(data[4:])
			require.Equal(t, checksum, kernel.Checksum(data[12:len(data)-from.Len()]))
		}
	})
}
