package block

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/fault"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func text(size int) []byte { return bytes.Repeat([]byte("a shoal of fish\n"), size/16+1)[:size] }

func encode(t *testing.T, id ID, plain []byte) []byte {
	t.Helper()
	var encoded bytes.Buffer
	require.NoError(t, Encode(&encoded, id, plain))
	return encoded.Bytes()
}

func TestTheNameIsTheRawSHA256CID(t *testing.T) {
	require.Equal(t, "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e", RefOf([]byte("hello world")).ID.String())
}

func TestBlocksComeBackAndShrinkWhenTheyCan(t *testing.T) {
	for _, size := range []int{1, 100, FrameSize - 1, FrameSize, FrameSize + 1, 3*FrameSize + 7} {
		for _, plain := range [][]byte{text(size), noise(size)} {
			ref := RefOf(plain)
			from := bytes.NewBuffer(append(encode(t, ref.ID, plain), "next"...))
			got, err := io.ReadAll(iotest.HalfReader(NewHashingDecoder(from, ref)))
			require.NoError(t, err)
			require.True(t, bytes.Equal(plain, got))
			require.Equal(t, "next", from.String())
		}
	}
	require.Less(t, len(encode(t, ID{}, text(1<<20))), 1<<16)
	require.Less(t, len(encode(t, ID{}, noise(1<<20))), 1<<20+100)
}

func TestAnyDamageIsCaughtBeforeItsBytesAreReturned(t *testing.T) {
	for _, plain := range [][]byte{text(2*FrameSize + 5), noise(300)} {
		ref := RefOf(plain)
		encoded := encode(t, ref.ID, plain)
		for i := range encoded {
			flipped := slices.Clone(encoded)
			flipped[i] ^= 0x10
			for _, damaged := range [][]byte{flipped, encoded[:i]} {
				got, err := io.ReadAll(NewDecoder(bytes.NewReader(damaged), ref))
				require.Error(t, err, "byte %d", i)
				require.True(t, bytes.HasPrefix(plain, got))
			}
		}
	}
}

func TestAnotherBlocksBytesAreRefused(t *testing.T) {
	wanted, other := RefOf([]byte("wanted")), []byte("forged")
	misplaced := encode(t, RefOf(other).ID, other)
	require.True(t, fault.Is(NewDecoder(bytes.NewReader(misplaced), wanted).Drain(), fault.Corrupt))
	forged := encode(t, wanted.ID, other)
	require.ErrorContains(t, NewHashingDecoder(bytes.NewReader(forged), wanted).Drain(), "hash is wrong")
}
