package split

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzWhatIsUnpackedSurvivesPackingAgain(f *testing.F) {
	ways := []Compression{Deflate, Snappy, LZ4} // whose framing is read here, and not by a library
	pack := func(t require.TestingT, c Compression, plain []byte) []byte {
		var stored bytes.Buffer
		w, err := c.Pack(&stored)
		require.NoError(t, err)
		_, err = w.Write(plain)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		return stored.Bytes()
	}
	for i, c := range ways {
		f.Add(uint(i), bytes.Repeat(pack(f, c, lines(20)), 2))
		f.Add(uint(i), []byte{0, 0, 0, 1, 0, 0, 0, 0})
	}
	f.Fuzz(func(t *testing.T, way uint, stored []byte) {
		c := ways[way%uint(len(ways))]
		r, err := c.Unpack(bytes.NewReader(stored))
		if err != nil {
			return
		}
		if plain, err := io.ReadAll(io.LimitReader(r, 1<<20)); err == nil {
			again, err := unpack(c, pack(t, c, plain))
			require.NoError(t, err)
			require.Equal(t, string(plain), again)
		}
	})
}
