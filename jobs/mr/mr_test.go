package mr_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/mr/mrtest"
)

func try(job func(*mr.Plan), reducers int, splits ...string) ([]string, error) {
	result, err := mrtest.Run(job, mrtest.Case{Inputs: filesOf(splits...), Reducers: reducers})
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(result.Files)) {
		parts = append(parts, result.Files[name])
	}
	return parts, err
}

func run(t *testing.T, job func(*mr.Plan), reducers int, splits ...string) []string {
	t.Helper()
	parts, err := try(job, reducers, splits...)
	require.NoError(t, err)
	return parts
}

// pairs reads lines of a key, a space and a value.
func pairs(p *mr.Plan) mr.Data[string, string] { return mr.Map(p.Lines(0), cutAtSpace) }

func TestAReducerIsNeverUsedAsACombiner(t *testing.T) {
	mean := func(p *mr.Plan) {
		mr.Reduce(pairs(p), func(key string, values *mr.Values[string], out *mr.Out[string, float64]) error {
			sum, count := 0, 0
			for ; values.Next(); count++ {
				n, err := strconv.Atoi(values.Value())
				if sum += n; err != nil {
					return err
				}
			}
			out.Emit(key, float64(sum)/float64(count))
			return nil
		}).Write()
	}
	require.Equal(t, []string{"k\t4\n"}, run(t, mean, 1, "k 1\nk 2\nk 3\n", "k 10\n"))
}

func TestAReducerMayLeaveValuesUnread(t *testing.T) {
	first := func(p *mr.Plan) {
		mr.Reduce(pairs(p), func(key string, values *mr.Values[string], out *mr.Out[string, string]) error {
			if key != "skipped" && values.Next() {
				out.Emit(key, values.Value())
			}
			return nil
		}).Write()
	}
	require.Equal(t, []string{"\te\na\t1\nz\t3\n"}, run(t, first, 1, "z 3\na 1\nskipped 1\na 2\n", "skipped 2\n e\nz 4\n"))
}

func TestFoldGoesInTheOrderOfTheInput(t *testing.T) {
	join := func(p *mr.Plan) { mr.Fold(pairs(p), func(a, b string) string { return a + b }).Write() }
	require.Equal(t, []string{"a\t1345\nb\t26\n"}, run(t, join, 1, "a 1\nb 2\na 3\n", "a 4\n", "a 5\nb 6\n"))
}

func TestShufflesChain(t *testing.T) {
	byCount := func(p *mr.Plan) {
		ones := mr.MapPairs(pairs(p), func(key, _ string, out *mr.Out[string, int]) error { out.Emit(key, 1); return nil })
		mr.Sort(mr.MapPairs(mr.Fold(ones, mr.Sum[int]), func(key string, count int, out *mr.Out[int, string]) error {
			out.Emit(-count, key)
			return nil
		})).Write()
	}
	require.Equal(t, "-3\tc\n-2\ta\n-1\tb\n", strings.Join(run(t, byCount, 3, "a\nc\nb\n", "c\nc\na\n"), ""))
}

func sortsAsNumbers[K int64 | uint64 | float64](t *testing.T, ascending ...K) {
	job := func(p *mr.Plan) {
		mr.Sort(mr.Map(p.Lines(0), func(_ string, out *mr.Out[K, K]) error {
			for _, key := range slices.Backward(ascending) {
				out.Emit(key, key)
			}
			return nil
		})).Write()
	}
	var want string
	for _, key := range ascending {
		want += fmt.Sprintf("%v\t%v\n", key, key)
	}
	require.Equal(t, []string{want}, run(t, job, 1, "\n"))
}

func TestNumbersSortAsNumbers(t *testing.T) {
	sortsAsNumbers[int64](t, math.MinInt64, -256, -1, 0, 1, 252, 253, 254, 255, 256, math.MaxInt64)
	sortsAsNumbers[uint64](t, 0, 9, 10, math.MaxUint64)
	sortsAsNumbers(t, math.Inf(-1), -2.5, -1e-10, 0, 1e-10, 3, 1e30, math.Inf(1))
}

func TestStringsAreSafeToKeep(t *testing.T) {
	var kept []string
	keep := func(p *mr.Plan) {
		mr.Reduce(pairs(p), func(key string, _ *mr.Values[string], _ *mr.Out[string, mr.None]) error {
			kept = append(kept, key)
			return nil
		}).Write()
	}
	run(t, keep, 3, "a\nb\nc\nd\ne\nf\n")
	require.ElementsMatch(t, strings.Split("abcdef", ""), kept)
}

func TestUnshuffledOutputKeepsItsOrderInAnyNumberOfParts(t *testing.T) {
	job := func(p *mr.Plan) { p.Lines(0).Write() }
	require.Equal(t, []string{"z\ny\n", "x\n", "w\n"}, run(t, job, 0, "z\ny\n", "x\n", "w\n"))
	require.Equal(t, []string{"z\ny\nx\n", "w\n"}, run(t, job, 2, "z\ny\n", "x\n", "w\n"))
}

func TestMistakesAreErrors(t *testing.T) {
	type list struct{ Next *list }
	type misspelt struct {
		N int `mr:"descending"`
	}
	failing := func(fail func() error) func(*mr.Plan) {
		return func(p *mr.Plan) {
			mr.Map(p.Lines(0), func(string, *mr.Out[int, int]) error { return fail() }).Write()
		}
	}
	for want, job := range map[string]func(*mr.Plan){
		"the user's error":          failing(func() error { return errors.New("the user's error") }),
		"panic: oops":               failing(func() error { panic("oops") }),
		"writes no output":          func(*mr.Plan) {},
		"writes twice to one place": func(p *mr.Plan) { p.Lines(0).Write(); p.Lines(0).Write() },
		"chan int cannot be a key": func(p *mr.Plan) {
			mr.Sort(mr.Map(p.Lines(0), func(string, *mr.Out[chan int, int]) error { return nil })).Write()
		},
		"netip.Addr cannot be a key":      func(p *mr.Plan) { mr.Sort(emitting(p, netip.IPv6Loopback(), 1)).Write() },
		"do not contain themselves":       func(p *mr.Plan) { mr.Sort(emitting(p, 1, list{})).Write() },
		`the only one is mr:"desc"`:       func(p *mr.Plan) { mr.Sort(emitting(p, misspelt{}, 1)).Write() },
		"is never used":                   func(p *mr.Plan) { mr.Distinct(p.Lines(0)); p.Lines(0).Write() },
		"does not read input 0":           func(p *mr.Plan) { p.Lines(1).Write() },
		"read both as lines and as csv":   func(p *mr.Plan) { p.Lines(0); p.Rows(0).Write() },
		"give it with --file":             func(p *mr.Plan) { p.SideFile("words") },
		"cannot be the name of an output": func(p *mr.Plan) { p.Lines(0).Named("a/b").Write() },
		"2 columns, and 1 names":          func(p *mr.Plan) { pairs(p).WriteCSV("a") },
		"is not UTF-8":                    func(p *mr.Plan) { emitting(p, "\xff", 1).WriteJSON() },
		"cannot be written as fixed:3":    func(p *mr.Plan) { p.Lines(0).WriteAs("fixed:3") },
		"is not the JSON":                 func(p *mr.Plan) { mr.JSON[int](p, 0).Write() },
		"cannot name a file":              func(p *mr.Plan) { mr.WriteFiles(emitting(p, "../a", "")) },
		`two things the name "a"`:         func(p *mr.Plan) { p.Lines(0).Named("a").Write(); mr.WriteFiles(emitting(p, "a", "")) },
		"PartitionBy gave -1":             func(p *mr.Plan) { mr.Distinct(p.Lines(0).PartitionBy(func(string, int) int { return -1 })).Write() },
		"Sort would ignore":               func(p *mr.Plan) { mr.Sort(p.Lines(0).PartitionBy(func(string, int) int { return 0 })).Write() },
		"call With on that input": func(p *mr.Plan) {
			side := mr.Broadcast(pairs(p))
			mr.Distinct(p.Lines(0).With(side)).Named("given").Write()
			mr.Map(p.Lines(0), func(_ string, out *mr.Out[int, int]) error { side.All(out); return nil }).Write()
		},
		"p.Deterministic(mr.UsesRandom)": func(p *mr.Plan) {
			p.Deterministic(mr.UsesFileNames)
			mr.Map(p.Lines(0), func(_ string, out *mr.Out[int, int]) error { out.Rand(); return nil }).Write()
		},
		"cannot be []byte": func(p *mr.Plan) {
			mr.Fold(mr.Map(p.Lines(0), func(string, *mr.Out[int, []byte]) error { return nil }), func(a, _ []byte) []byte { return a }).Write()
		},
	} {
		_, err := try(job, 0, "line\n")
		require.ErrorContains(t, err, want)
	}
}

func emitWords(line string, out *mr.Out[string, int64]) error {
	for word := range strings.FieldsSeq(line) {
		out.Emit(word, 1000)
	}
	return nil
}

func TestNothingIsAllocatedPerRecord(t *testing.T) {
	const records = 100_000
	var text strings.Builder
	text.WriteString("ItemName,Count\n")
	for i := range records {
		fmt.Fprintf(&text, "key-%0*d value,%d\n", i%20, i%50_000, i%7)
	}
	type key struct {
		Name  string `mr:"desc"`
		Large bool
	}
	for name, job := range map[string]func(*mr.Plan){
		"fold": func(p *mr.Plan) { mr.Fold(mr.Map(p.Lines(0), emitWords), mr.Sum[int64]).Write() },
		"sort": func(p *mr.Plan) { mr.Sort(pairs(p)).Write() },
		"rows": func(p *mr.Plan) { mr.Filter(p.Rows(0), func(r mr.Row) bool { return r.Get("count") != "" }).WriteCSV() },
		"structs": func(p *mr.Plan) {
			mr.Fold(mr.Map(mr.CSV[sale](p, 0), func(s sale, out *mr.Out[key, float64]) error {
				out.Emit(key{s.ItemName, s.Count > 3}, 1)
				return nil
			}), mr.Sum[float64]).WriteCSV()
		},
		"join": func(p *mr.Plan) { mr.Join(pairs(p), pairs(p)).Write() },
		"reduce": func(p *mr.Plan) {
			mr.Reduce(pairs(p), func(key string, values *mr.Values[string], out *mr.Out[string, string]) error {
				for values.Next() {
					out.Emit(key, values.Value())
				}
				return nil
			}).Write()
		},
	} {
		require.Less(t, testing.AllocsPerRun(1, func() { run(t, job, 2, text.String()) }), records/50.0, name)
	}
}
