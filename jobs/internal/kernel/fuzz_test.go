package kernel

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzARecordThatIsReadIsWrittenAlike(f *testing.F) {
	f.Add(AppendRecord(AppendRecord(nil, []byte("key"), nil), bytes.Repeat([]byte("k"), 200), []byte("value")))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1})
	f.Fuzz(func(t *testing.T, data []byte) {
		for key, value, rest, ok := NextRecord(data); ok; key, value, rest, ok = NextRecord(rest) {
			sameKey, sameValue, more, whole := NextRecord(AppendRecord(nil, key, value))
			require.True(t, whole && len(more) == 0 && bytes.Equal(key, sameKey) && bytes.Equal(value, sameValue))
		}
	})
}

func FuzzASpillGivesOnlyCheckedChunks(f *testing.F) {
	body := AppendRecord(nil, []byte("key"), []byte("value"))
	seed := append(make([]byte, IndexEntry), body...)
	PutIndexEntry(seed, len(body), Checksum(body))
	f.Add(seed)
	f.Add(bytes.Repeat([]byte{0xff}, 2*IndexEntry))
	f.Fuzz(func(t *testing.T, file []byte) {
		for c := (cursor{extent: extent{0, int64(len(file))}}); c.advance(bytes.NewReader(file)) == nil; {
			_, checksum := ReadIndexEntry(file[int(c.from)-len(c.chunk)-IndexEntry:])
			require.Equal(t, Checksum(c.chunk), checksum)
		}
	})
}
