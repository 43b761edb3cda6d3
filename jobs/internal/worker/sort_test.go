package worker

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
)

func filled(t *testing.T, segments [][]byte) (sorter *kernel.Sorter, names []segmentName) {
	sorter = kernel.NewSorter(1 << 20)
	sorter.Start(t.Context(), 1<<10, nil)
	for _, segment := range segments {
		require.NoError(t, sorter.Add(len(segment), func(into []byte) error { copy(into, segment); return nil }))
		names = append(names, segmentName{Source: lineage.Digest(lineage.KeyOf(segment)), Size: len(segment)})
	}
	return sorter, names
}

func listed(t *testing.T) func(*kernel.Records, error) []string {
	return func(records *kernel.Records, err error) (all []string) {
		require.NoError(t, err)
		for records.Next() {
			all = append(all, string(records.Key)+"="+string(records.Value))
		}
		return all
	}
}

func TestAnEarlierOrderGivesTheSameSortAfterAnyEdit(t *testing.T) {
	random, reused := rand.New(rand.NewPCG(1, 2)), 0
	segment := func() (records []byte) {
		for range 1 + random.IntN(30) {
			key := strings.Repeat("k", []int{0, 0, 9, 200}[random.IntN(4)]) + strconv.Itoa(random.IntN(40))[1:]
			records = kernel.AppendRecord(records, []byte(key), []byte(strconv.Itoa(random.Int())))
		}
		return records
	}
	var segments [][]byte
	var order []byte
	var was []segmentName
	for range 500 {
		for range random.IntN(3) {
			switch at := random.IntN(len(segments) + 1); {
			case at == len(segments) || len(segments) < 20:
				segments = slices.Insert(segments, at, segment())
			case len(segments) > 30 || random.IntN(2) == 0:
				segments = slices.Delete(segments, at, at+1)
			default: // a copy, which may come before its original
				segments = slices.Insert(segments, at, segments[random.IntN(len(segments))])
			}
		}
		plain, _ := filled(t, segments)
		sorter, now := filled(t, segments)
		shared := sharedStretches(was, now)
		require.Equal(t, listed(t)(plain.Sorted()), listed(t)(sorter.SortedAgain(order, shared)))
		order, _ = sorter.AppendOrder(nil)
		was, reused = now, reused+min(len(shared), 1)
	}
	require.Greater(t, reused, 300)
}
