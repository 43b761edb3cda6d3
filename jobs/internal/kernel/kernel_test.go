package kernel

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// keyShapes make the keys that break sorts and tables.
var keyShapes = map[string]func(*rand.Rand) string{
	"random":        func(r *rand.Rand) string { return strconv.FormatUint(r.Uint64(), 36) },
	"few":           func(r *rand.Rand) string { return strconv.Itoa(r.IntN(3)) },
	"shared prefix": func(r *rand.Rand) string { return strings.Repeat("p", 200) + strconv.Itoa(r.IntN(500)) },
	"nested":        func(r *rand.Rand) string { return strings.Repeat("a", r.IntN(300)) },
	"zeros and tops": func(r *rand.Rand) string {
		key := make([]byte, r.IntN(20))
		for i := range key {
			key[i] = []byte{0, 0, 0, 0xff}[r.IntN(4)]
		}
		return string(key)
	},
}

func eachShape(t *testing.T, count int, test func(t *testing.T, keys []string)) {
	for name, shape := range keyShapes {
		random, keys := rand.New(rand.NewPCG(1, 2)), make([]string, count)
		for i := range keys {
			keys[i] = shape(random)
		}
		t.Run(name, func(t *testing.T) { test(t, keys) })
	}
}

type pair struct{ key, value string }

func spillIn(t *testing.T) (open func() (Spill, error), path string) {
	path = filepath.Join(t.TempDir(), "spill")
	return func() (Spill, error) { return os.Create(path) }, path
}

func addPairs(t *testing.T, s *Sorter, pairs []pair) {
	t.Helper()
	for chunk := range slices.Chunk(pairs, 50) {
		var segment []byte
		for _, p := range chunk {
			segment = AppendRecord(segment, []byte(p.key), []byte(p.value))
		}
		require.NoError(t, s.Add(len(segment), func(into []byte) error { copy(into, segment); return nil }))
	}
}

func TestSortIsStableInMemoryAndThroughEveryDepthOfMerge(t *testing.T) {
	eachShape(t, 10_000, func(t *testing.T, keys []string) {
		var pairs []pair
		for i, key := range keys {
			pairs = append(pairs, pair{key, strconv.Itoa(i)})
		}
		want := slices.Clone(pairs)
		slices.SortStableFunc(want, func(a, b pair) int { return strings.Compare(a.key, b.key) })
		for memory, spills := range map[int]bool{64 << 20: false, 100 << 10: true, 1: true} {
			s := NewSorter(memory)
			open, path := spillIn(t)
			s.Start(t.Context(), 0, open)
			addPairs(t, s, pairs)
			records, err := s.Sorted()
			require.NoError(t, err)
			var got []pair
			for records.Next() {
				got = append(got, pair{string(records.Key), string(records.Value)})
			}
			require.NoError(t, records.Err())
			require.True(t, slices.Equal(want, got), "memory %d", memory)
			_, err = os.Stat(path)
			require.Equal(t, spills, err == nil)
			s.Finish()
		}
	})
}

func TestAMergeOfLongRecordsHoldsFewAtOnce(t *testing.T) {
	s := NewSorter(1 << 20)
	open, _ := spillIn(t)
	s.Start(t.Context(), 0, open)
	defer s.Finish()
	for i := range 20 {
		addPairs(t, s, []pair{{strconv.Itoa(i), strings.Repeat("x", 1<<20)}})
	}
	records, err := s.Sorted()
	require.NoError(t, err)
	require.Len(t, records.rest.(*merger).cursors, 2)
}

func TestDamagedSpillsAndSegmentsAreErrors(t *testing.T) {
	s := NewSorter(4 << 10)
	open, path := spillIn(t)
	s.Start(t.Context(), 0, open)
	defer s.Finish()
	addPairs(t, s, slices.Repeat([]pair{{"key", "value"}}, 200))
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, bytes.Replace(data, []byte("value"), []byte("VALUE"), 1), 0o600))
	records, err := s.Sorted()
	require.NoError(t, err)
	require.False(t, records.Next())
	require.ErrorIs(t, records.Err(), ErrDamaged)

	for _, segment := range []string{"\x05ab", "\x01a", "\x01a\x02b", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"} {
		require.ErrorIs(t, NewSorter(1<<10).Add(len(segment), func(into []byte) error { copy(into, segment); return nil }), ErrDamaged)
	}
}

func TestTableFoldsEachKeyInOrder(t *testing.T) {
	table := NewTable(func(a, b string) string { return a + b })
	eachShape(t, 3000, func(t *testing.T, keys []string) {
		got, want := map[string]string{}, map[string]string{}
		table.Into(func(key []byte, hash uint64, value string) {
			require.Equal(t, Hash(key[:len(key):len(key)]), hash)
			require.NotContains(t, got, string(key))
			got[string(key)] = value
		})
		for i, key := range keys {
			// With and without room after the key, which is read past if it is there.
			padded := []byte(key + "junk after the key")
			table.Add(padded[:len(key):len(key)+i%2*16], fmt.Sprint(i, ","))
			want[key] += fmt.Sprint(i, ",")
		}
		table.Flush()
		require.Equal(t, want, got)
	})
}

func TestAFullTableFlushesItself(t *testing.T) {
	for _, width := range []int{8, 100} {
		table, emitted, total := NewTable(func(a, b int) int { return a + b }), 0, 0
		table.Into(func(_ []byte, _ uint64, value int) { emitted, total = emitted+1, total+value })
		const keys = setKeys + 1000
		for i := range keys {
			table.Add(fmt.Appendf(nil, "%0*d", width, i), 2)
		}
		require.Positive(t, emitted)
		table.Flush()
		require.Equal(t, []int{keys, 2 * keys}, []int{emitted, total})
	}
}

func TestPiecesKeepEachPartitionsRecordsInOrder(t *testing.T) {
	const partitions, count = 7, pieceRecords + 100
	var p Partitioner
	next, pieces := [partitions]int{0, 1, 2, 3, 4, 5, 6}, 0
	p.Start(partitions, false, func(size int, fill func([]byte)) error {
		piece := make([]byte, size)
		fill(piece)
		Seal(piece, partitions)
		start, segments := 0, piece[partitions*IndexEntry:]
		for partition := range partitions {
			end, checksum := ReadIndexEntry(piece[partition*IndexEntry:])
			require.Equal(t, Checksum(segments[start:end]), checksum)
			for key, _, rest, ok := NextRecord(segments[start:end]); ok; key, _, rest, ok = NextRecord(rest) {
				if string(key) == strconv.Itoa(next[partition]) {
					next[partition] += partitions
				}
			}
			start = end
		}
		pieces++
		return nil
	})
	for i := range count {
		p.Add(i%partitions, []byte(strconv.Itoa(i)), nil)
	}
	require.NoError(t, p.Finish())
	require.Equal(t, 2, pieces)
	require.GreaterOrEqual(t, slices.Min(next[:]), count)
}

func TestRangesAgreeWithAPlainSearch(t *testing.T) {
	eachShape(t, 500, func(t *testing.T, keys []string) {
		for _, count := range []int{0, 1, 7, 8, 100} {
			var bounds [][]byte
			for _, key := range slices.Sorted(slices.Values(keys[:count])) {
				bounds = append(bounds, []byte(key))
			}
			ranges := NewRanges(bounds)
			for _, key := range append(keys, strings.Repeat("\xff", 9)) {
				var want, got [2]int
				for _, bound := range bounds {
					if string(bound) < key {
						want[0]++
					}
					if string(bound) <= key {
						want[1]++
					}
				}
				got[0], got[1] = ranges.Find([]byte(key))
				require.Equal(t, want, got, "%q", key)
			}
		}
	})
}

func TestHashPartitionsAreEvenAndTheSameInEveryProcess(t *testing.T) {
	require.Equal(t, []uint64{0x6e37507894db4cd, 0x3b58dadd0d867446}, []uint64{Hash([]byte("short")), Hash([]byte("a key of more than sixteen bytes"))})
	for _, layout := range []string{"%d", "%040d", "%d and then a long common tail"} {
		var loads [16]int
		for i := range 16_000 {
			loads[HashPartition(Hash(fmt.Appendf(nil, layout, i)), len(loads))]++
		}
		require.Less(t, slices.Max(loads[:]), 1150)
	}
}

func TestPresortedSegmentsMergeStablyFromMemoryAndThroughSpills(t *testing.T) {
	const partitions, wanted = 3, 1
	eachShape(t, 10_000, func(t *testing.T, keys []string) {
		var segments [][]byte
		var p Partitioner
		var want []pair
		for chunk := range slices.Chunk(keys, 70) {
			p.Start(partitions, true, func(size int, fill func([]byte)) error {
				piece := make([]byte, size)
				fill(piece)
				from, _ := ReadIndexEntry(piece)
				to, _ := ReadIndexEntry(piece[IndexEntry:])
				segments = append(segments, piece[partitions*IndexEntry:][from:to])
				return nil
			})
			for i, key := range chunk {
				value := fmt.Sprint(len(segments), "/", i)
				if p.Add(i%partitions, []byte(key), []byte(value)); i%partitions == wanted {
					want = append(want, pair{key, value})
				}
			}
			require.NoError(t, p.Finish())
		}
		slices.SortStableFunc(want, func(a, b pair) int { return strings.Compare(a.key, b.key) })
		for _, memory := range []int{64 << 20, 4 << 10, 1} {
			s := NewSorter(memory)
			open, _ := spillIn(t)
			s.Start(t.Context(), 0, open)
			for i, segment := range segments {
				if i%3 == 0 {
					s.AddSorted(segment)
				} else {
					require.NoError(t, s.LoadSorted(len(segment), func(into []byte) error { copy(into, segment); return nil }))
				}
			}
			records, err := s.Sorted()
			require.NoError(t, err)
			var got []pair
			for records.Next() {
				got = append(got, pair{string(records.Key), string(records.Value)})
			}
			require.NoError(t, records.Err())
			require.False(t, records.Next())
			require.True(t, slices.Equal(want, got), "memory %d", memory)
			s.Finish()
		}
	})
}
