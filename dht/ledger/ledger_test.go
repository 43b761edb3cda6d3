package ledger

import (
	"log/slog"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/member"
)

func fresh(t *testing.T) *Ledger {
	t.Helper()
	index, err := db.Open(db.Config{FS: vfs.NewMem(), Dir: "index", Reserve: 1 << 10, Log: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, index.Close()) })
	l := New(index)
	l.Register(Jobs, Rules{Check: func(Record) error { return nil }})
	return l
}

func sums(t *testing.T, l *Ledger) []Sum {
	t.Helper()
	all, err := l.Sums(member.Member)
	require.NoError(t, err)
	return all
}

func TestOrderOfArrivalDoesNotMatter(t *testing.T) {
	key := member.NewKey()
	var records []Record
	for i := range 40 {
		records = append(records, Record{Kind: Jobs, Subject: strconv.Itoa(i % 5), Revision: uint64(i % 4), Body: []byte{byte(i)}}.Sign(key))
	}
	first := fresh(t)
	require.NoError(t, first.Add(records...))
	newest, err := first.About(Jobs, "")
	require.NoError(t, err)
	require.Len(t, newest, 5)
	for _, r := range newest {
		require.EqualValues(t, 3, r.Revision)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 5 {
		random.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
		other := fresh(t)
		require.NoError(t, other.Add(records...))
		require.NoError(t, other.Add(records...))
		require.Equal(t, sums(t, first), sums(t, other))
	}
}

func TestOnlySoundRecordsAreKept(t *testing.T) {
	l, key := fresh(t), member.NewKey()
	good := Record{Kind: Jobs, Body: []byte("a")}.Sign(key)
	altered, stolen, future := good, good, good
	altered.Body, stolen.Author, future.Version = []byte("b"), member.NewKey().ID, 9
	require.ErrorContains(t, l.Add(altered), "signature")
	require.ErrorContains(t, l.Add(stolen), "signature")
	require.ErrorContains(t, l.Add(Record{Kind: 99}.Sign(key)), "kind 99")
	require.Empty(t, sums(t, l))
	require.ErrorContains(t, l.Add(future, good), "format version 9")
	require.EqualValues(t, 1, sums(t, l)[0].Count)
}

func TestFindingADifferenceCostsWhatDiffers(t *testing.T) {
	ours, theirs, key := fresh(t), fresh(t), member.NewKey()
	var shared []Record
	for i := range 2000 {
		shared = append(shared, Record{Kind: Jobs, Body: []byte(strconv.Itoa(i))}.Sign(key))
	}
	require.NoError(t, ours.Add(shared[1:]...))
	require.NoError(t, theirs.Add(shared...))

	var listed []ID
	for ranges := sums(t, theirs); len(ranges) > 0; {
		prefixes, err := ours.differing(ranges)
		require.NoError(t, err)
		require.Len(t, prefixes, 1)
		require.NoError(t, theirs.DB().View(func(tx *db.Tx) error {
			d := describe(tx, prefixes[0], member.Member)
			ranges, listed = d.Sums, d.IDs
			return nil
		}))
	}
	require.Contains(t, listed, shared[0].ID())
	require.LessOrEqual(t, len(listed), fewRecords)
}
