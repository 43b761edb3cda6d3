package block

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzAnEncodingGivesItsBlockOrAnError(f *testing.F) {
	plain := text(2000)
	ref := RefOf(plain)
	var seed bytes.Buffer
	require.NoError(f, Encode(&seed, ref.ID, plain))
	f.Add(seed.Bytes())
	f.Add(seed.Bytes()[:20])
	f.Add([]byte("SHB\x01\xff\xff\xff\xff\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		// With a right checksum, the bytes get as far as decompression.
		const start = len(magic) + 1 + frameHeader
		if encoded = slices.Clone(encoded); len(encoded) >= start {
			binary.LittleEndian.PutUint32(encoded[start-4:], checksum(ref.ID, 0, encoded[start:]))
		}
		decoder := NewHashingDecoder(bytes.NewReader(encoded), ref)
		defer decoder.Release()
		if got, err := io.ReadAll(decoder); err == nil {
			require.Equal(t, plain, got)
		}
	})
}
