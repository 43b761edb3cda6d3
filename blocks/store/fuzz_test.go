package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/wire"
)

func FuzzOnlySoundBlocksAreTakenFromAFoundPack(f *testing.F) {
	plain := []byte("a shoal of fish")
	ref := block.RefOf(plain)
	var encoded bytes.Buffer
	require.NoError(f, block.Encode(&encoded, ref.ID, plain))
	for _, it := range []item{{Ref: ref, Length: int64(encoded.Len())}, {Ref: ref, Length: -1}, {Ref: ref, Length: 1 << 62}, {Ref: block.Ref{ID: ref.ID, Size: -1}}} {
		f.Add(encoded.Bytes(), wire.Encode([]item{it, it}), []byte{})
	}
	f.Fuzz(func(t *testing.T, blocks, contents, after []byte) {
		s, id := newStore(t), packID{1}
		tail := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(len(contents))), crc32.ChecksumIEEE(contents))
		require.NoError(t, os.MkdirAll(s.folder(id), 0o700))
		require.NoError(t, os.WriteFile(s.path(id), slices.Concat(blocks, contents, tail, []byte(packMagic), []byte{packVersion}, after), 0o600))
		items, _, _ := s.readContents(id) // adopt has its error
		taken, _ := s.adopt(id, []block.Hold{holdOf(1)})
		sound := slices.DeleteFunc(items, func(it item) bool { return !it.Ref.Valid() || s.Copy(io.Discard, it.Ref) != nil })
		require.LessOrEqual(t, taken, len(sound))
	})
}
