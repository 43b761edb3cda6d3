package mr_test

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/mr/mrtest"
)

type pair = mr.Pair[string, string]

// randomPairs returns some files of pairs, some of whose keys start others.
func randomPairs(random *rand.Rand) (files []mrtest.File, all []pair) {
	words := []string{"", "\x00", "\x00\x01", "a", "a\x00", "ab", "b", "c", "\xff"}
	for i := range random.IntN(5) {
		f := mrtest.File{Name: fmt.Sprint("file", i)}
		for range random.IntN(12) {
			p := pair{Key: words[random.IntN(len(words))], Value: words[random.IntN(len(words))]}
			all, f.Content = append(all, p), f.Content+p.Key+" "+p.Value+"\n"
		}
		files = append(files, f)
	}
	return files, all
}

func grouped(pairs []pair) map[string][]string {
	groups := map[string][]string{}
	for _, p := range pairs {
		groups[p.Key] = append(groups[p.Key], p.Value)
	}
	return groups
}

func joined(left, right []pair) (lines []string) {
	for _, l := range left {
		for _, r := range grouped(right)[l.Key] {
			lines = append(lines, l.Key+"\t"+l.Value+"\t"+r+"\n")
		}
	}
	return lines
}

func linesOf(pairs []pair) (lines []string) {
	for _, p := range pairs {
		lines = append(lines, p.Key+"\t"+p.Value+"\n")
	}
	return lines
}

func listValues(key string, values *mr.Values[string], out *mr.Out[string, string]) error {
	out.Emit(key, fmt.Sprintf("%q", slices.Collect(values.All())))
	return nil
}

func manyOutputs(p *mr.Plan) {
	left, right := mr.Map(p.Lines(0), cutAtSpace), mr.Map(p.Lines(1), cutAtSpace)
	cached, side := mr.Cache(left), mr.Broadcast(right)
	mr.Join(left, right).Named("join").Write()
	mr.Join(right, cached).Named("turned").Write()
	mr.Join(cached, cached).Named("self").Write()
	mr.MapPairs(left.With(side), func(key, l string, out *mr.Out[string, pair]) error {
		for _, r := range side.Get(out, key) {
			out.Emit(key, pair{Key: l, Value: r})
		}
		return nil
	}).Named("broadcast").Write()
	mr.CoGroup(cached, right, func(key string, lefts []string, rights *mr.Values[string], out *mr.Out[string, string]) error {
		out.Emit(key, fmt.Sprintf("%q %q", lefts, slices.Collect(rights.All())))
		return nil
	}).Named("cogroup").Write()
	mr.Reduce(left, listValues).Named("reduce").Write()
	mr.ReduceSorted(left, listValues).Named("secondary").Write()
	mr.Top(left, 5).Named("top").Write()
	mr.Sort(left).Named("sort").Write()
	mr.Sort(cached).Named("later").Write()
}

func TestStepsAgreeWithPlainCode(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 40 {
		leftFiles, left := randomPairs(random)
		rightFiles, right := randomPairs(random)
		result, err := mrtest.Run(manyOutputs, mrtest.Case{Inputs: [][]mrtest.File{leftFiles, rightFiles}, Reducers: random.IntN(5)})
		require.NoError(t, err)
		got := map[string][]string{}
		for _, name := range slices.Sorted(maps.Keys(result.Files)) {
			folder, _, _ := strings.Cut(name, "/")
			got[folder] = slices.AppendSeq(got[folder], strings.Lines(result.Files[name]))
		}

		want := map[string][]string{"join": joined(left, right), "turned": joined(right, left), "self": joined(left, left)}
		for key := range grouped(slices.Concat(left, right)) {
			want["cogroup"] = append(want["cogroup"], fmt.Sprintf("%s\t%q %q\n", key, grouped(left)[key], grouped(right)[key]))
		}
		for key, values := range grouped(left) {
			want["reduce"] = append(want["reduce"], fmt.Sprintf("%s\t%q\n", key, values))
			want["secondary"] = append(want["secondary"], fmt.Sprintf("%s\t%q\n", key, slices.Sorted(slices.Values(values))))
		}
		for folder, lines := range want {
			require.ElementsMatch(t, lines, got[folder], folder)
		}
		require.Equal(t, joined(left, right), got["broadcast"])
		slices.SortStableFunc(left, func(a, b pair) int { return cmp.Compare(a.Key, b.Key) })
		require.Equal(t, linesOf(left), got["sort"])
		require.Equal(t, linesOf(left), got["later"])
		slices.SortStableFunc(left, func(a, b pair) int { return cmp.Compare(b.Value, a.Value) })
		require.Equal(t, linesOf(left[:min(len(left), 5)]), got["top"])
		require.EqualValues(t, len(left)+len(right), result.Counters["input_records"])
	}
}

func TestDataThatIsReadTwiceCountsOnce(t *testing.T) {
	result, err := mrtest.Run(func(p *mr.Plan) {
		lines := mr.Map(p.Lines(0), func(line string, out *mr.Out[string, mr.None]) error {
			out.Count("seen", 1)
			out.Log(line)
			out.Emit(line, mr.None{})
			return nil
		})
		mr.Sort(lines).Named("sorted").Write() // which samples them too
		lines.Named("plain").Write()
	}, mrtest.Case{Inputs: oneFile("b\na\n"), Reducers: 2})
	require.NoError(t, err)
	require.Equal(t, map[string]int64{"seen": 2, "input_records": 2, "output_records": 4}, result.Counters)
	require.Equal(t, []string{"b", "a"}, result.Log)
}

func TestSetupRunsOnceInEachTask(t *testing.T) {
	numbered := func(p *mr.Plan) {
		seen := mr.Setup(func(*mr.Task) (*int, error) { return new(int), nil })
		mr.Map(p.Lines(0), func(line string, out *mr.Out[string, int]) error {
			*seen.Get(out)++
			out.Emit(line, *seen.Get(out))
			return nil
		}).Write()
	}
	require.Equal(t, []string{"a\t1\nb\t2\n", "c\t1\n"}, run(t, numbered, 0, "a\nb\n", "c\n"))
}

func TestMapTaskMayStopEarly(t *testing.T) {
	first := func(p *mr.Plan) {
		mr.MapTask(pairs(p), func(all iter.Seq2[string, string], out *mr.Out[string, string]) error {
			for key, value := range all {
				out.Emit(key, value)
				break
			}
			return nil
		}).Write()
	}
	require.Equal(t, []string{"a\t1\n", ""}, run(t, first, 0, "a 1\nb 2\n", ""))
}

func TestABroadcastFindsATimeInAnyZone(t *testing.T) {
	noon := time.Date(2027, 1, 31, 12, 0, 0, 0, time.FixedZone("east", 3600))
	job := func(p *mr.Plan) {
		side := mr.Broadcast(emitting(p, noon, "found"))
		mr.Map(p.Lines(0).With(side), func(_ string, out *mr.Out[[]string, mr.None]) error {
			out.Emit(side.Get(out, noon), mr.None{})
			return nil
		}).Write()
	}
	require.Equal(t, []string{"[\"found\"]\n"}, run(t, job, 0, "\n"))
}

func TestAKeyHasItsOwnRandomNumbersInAnyPartition(t *testing.T) {
	draw := func(p *mr.Plan) {
		mr.Reduce(pairs(p), func(key string, _ *mr.Values[string], out *mr.Out[uint64, string]) error {
			out.Emit(out.Rand().Uint64(), key)
			return nil
		}).Write()
	}
	lines := func(reducers int) []string {
		return strings.Fields(strings.Join(run(t, draw, reducers, "a\nb\nc\n"), ""))
	}
	require.ElementsMatch(t, lines(1), lines(4))
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(lines(1)))), 6)
}

// emitting gives one pair for each line.
func emitting[K, V any](p *mr.Plan, key K, value V) mr.Data[K, V] {
	return mr.Map(p.Lines(0), func(_ string, out *mr.Out[K, V]) error { out.Emit(key, value); return nil })
}
