package split

import (
	"bytes"
	"encoding/hex"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"
)

func unpack(c Compression, stored []byte) (string, error) {
	plain, err := c.Unpack(bytes.NewReader(stored))
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(plain)
	return string(text), err
}

func TestPackedFilesUnpackAloneAndJoinedButNotCutShort(t *testing.T) {
	long := strings.Repeat("a line of a file that takes several chunks\n", 10_000)
	for _, c := range []Compression{Gzip, Bzip2, Zstd, Deflate, Snappy, LZ4} {
		var joined []byte
		for _, text := range []string{"", "a", "", long} {
			var stored bytes.Buffer
			packer, err := c.Pack(&stored)
			require.NoError(t, err)
			_, err = io.WriteString(packer, text)
			require.NoError(t, err)
			require.NoError(t, packer.Close())
			require.NotEmpty(t, stored.Bytes(), c)
			got, err := unpack(c, stored.Bytes())
			require.NoError(t, err, c)
			require.Equal(t, text, got, c)
			joined = append(joined, stored.Bytes()...)
		}
		got, err := unpack(c, joined)
		require.NoError(t, err, c)
		require.Equal(t, "a"+long, got, c)
		for cut := 1; cut <= 12; cut++ {
			_, err = unpack(c, joined[:len(joined)-cut])
			require.Error(t, err, "%s without %d bytes", c, cut)
		}
		_, err = unpack(c, []byte(long))
		require.Error(t, err, c)
	}
}

func TestSnappyAndLZ4AreReadAsHadoopAndAsTheirOwnToolsWriteThem(t *testing.T) {
	const text = "one\ntwo two two two two two\n"
	for c, byHadoop := range map[Compression]string{
		Snappy:  "0000001c0000000f1c1c6f6e650a74776f204a0400000a",
		LZ4:     "0000001c000000118b6f6e650a74776f200400502074776f0a",
		Deflate: "789ccbcf4be52a29cf57c082b90094ca0a13",
	} {
		stored, err := hex.DecodeString(byHadoop)
		require.NoError(t, err)
		got, err := unpack(c, slices.Concat(stored, stored))
		require.NoError(t, err, c)
		require.Equal(t, text+text, got, c)
	}
	var framed bytes.Buffer
	for c, packer := range map[Compression]io.WriteCloser{Snappy: snappy.NewBufferedWriter(&framed), LZ4: lz4.NewWriter(&framed)} {
		framed.Reset()
		_, err := io.WriteString(packer, text)
		require.NoError(t, err)
		require.NoError(t, packer.Close())
		got, err := unpack(c, slices.Concat(framed.Bytes(), framed.Bytes()))
		require.NoError(t, err, c)
		require.Equal(t, text+text, got, c)
		_, err = unpack(c, framed.Bytes()[:framed.Len()-5])
		require.Error(t, err, c)
	}
}
