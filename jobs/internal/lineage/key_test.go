package lineage

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/rows"
	"github.com/shoalmr/shoal/jobs/builtin"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/plan"
)

// input has a block for each letter.
func input(file, letters string) (splits []format.Split) {
	for i := range letters {
		splits = append(splits, format.Split{{File: file, Offset: int64(i), Blocks: []block.Ref{block.RefOf([]byte{letters[i]})}}})
	}
	return splits
}

type job struct {
	name, pattern string
	reducers      int
	splits        []format.Split
	version       int
}

func (j job) keys(t *testing.T) [][]Key {
	code := plan.Code{Name: j.name}
	if j.pattern != "" {
		code.Params = map[string]string{"pattern": j.pattern}
	}
	program, err := builtin.Compile(code, plan.Shape{Inputs: []plan.Input{{Splits: len(j.splits), Bytes: int64(len(j.splits)) << 23}}, Reducers: j.reducers})
	require.NoError(t, err)
	program.Plan.Version += j.version
	return Keys(program.Plan, j.splits, 3)
}

func TestTasksShareAKeyOnlyIfTheyDoTheSameWork(t *testing.T) {
	text := input("/a", "abcde")
	count, grep := job{name: "wordcount", splits: text}, job{name: "grep", pattern: "x", splits: text}
	for name, c := range map[string]struct {
		first, second job
		shared        int
	}{
		"the same, renamed":        {count, job{name: "wordcount", splits: input("/b", "abcde")}, 5 + 4},
		"a block added":            {count, job{name: "wordcount", splits: input("/a", "abXcde")}, 5},
		"a block in front":         {count, job{name: "wordcount", splits: input("/a", "Xabcde")}, 4},
		"blocks in another order":  {count, job{name: "wordcount", splits: input("/a", "acbde")}, 5},
		"read as compressed":       {count, job{name: "wordcount", splits: input("/a.gz", "abcde")}, 0},
		"other reducers":           {count, job{name: "wordcount", reducers: 3, splits: text}, 0},
		"another plan version":     {count, job{name: "wordcount", splits: text, version: 1}, 0},
		"other code":               {count, grep, 0},
		"another parameter":        {grep, job{name: "grep", pattern: "y", splits: text}, 0},
		"maps that use position":   {job{name: "grep", pattern: "x", reducers: 2, splits: text}, job{name: "grep", pattern: "x", reducers: 2, splits: input("/a", "abcdeX")}, 0},
		"maps that use all bounds": {job{name: "sort", splits: text}, job{name: "sort", splits: input("/a", "abcdX")}, 4},
	} {
		known, shared := map[Key]bool{}, 0
		for _, keys := range c.first.keys(t) {
			for _, key := range keys {
				known[key] = true
			}
		}
		for _, keys := range c.second.keys(t) {
			for _, key := range keys {
				if known[key] {
					shared++
				}
			}
		}
		require.Equal(t, c.shared, shared, name)
	}
}

// given is all that one map and its reducer are given.
type given struct {
	plan.Code
	format.Extent
}

func (g given) keys(uses plan.Use) [][]Key {
	return Keys(plan.Plan{Code: g.Code, Uses: uses, Shape: plan.Shape{Inputs: []plan.Input{{Splits: 1}}}, Stages: []plan.Stage{
		{Tasks: 1, Reads: plan.Splits, Writes: plan.Shuffle, Partitions: 1},
		{Tasks: 1, Reads: plan.Partition, From: []int{0}, Writes: plan.Files},
	}}, []format.Split{{g.Extent}}, 1)
}

func TestAllThatAJobCanTellChangesItsKeys(t *testing.T) {
	usual := func() given {
		return given{
			plan.Code{Builds: map[plan.Target]plan.Hash{plan.Wasm: "1"}, Files: map[string]plan.Hash{"a": "1", "b": "2", "c": "3"}},
			format.Extent{File: "/in/a", Offset: 5, Take: 2, Layout: &rows.Layout{Header: []byte("a,b")}},
		}
	}
	for name, c := range map[string]struct {
		change func(*given)
		only   plan.Use // if set, what a job must use to tell
	}{
		"build":           {change: func(g *given) { g.Builds[plan.Wasm] = "2" }},
		"side file":       {change: func(g *given) { g.Files["a"] = "4" }},
		"side names":      {change: func(g *given) { g.Files["a"], g.Files["b"] = "2", "1" }},
		"format":          {change: func(g *given) { g.Format = "csv" }},
		"output format":   {change: func(g *given) { g.Output = "csv" }},
		"first record":    {change: func(g *given) { g.Skip = 2 }},
		"records":         {change: func(g *given) { g.Take = 3 }},
		"header":          {change: func(g *given) { g.Layout.Header = []byte("b,a") }},
		"start of a file": {change: func(g *given) { g.Offset = 0 }},
		"lead":            {change: func(g *given) { g.Lead = 1 }},
		"borrowed block":  {change: func(g *given) { g.Borrowed = []block.Ref{block.RefOf([]byte("x"))} }},
		"file name":       {func(g *given) { g.File = "/in/b" }, plan.FileNames},
		"input folder":    {func(g *given) { g.NameAt = 4 }, plan.FileNames},
		"seed":            {func(g *given) { g.Seed = 1 }, plan.Random},
		"place in a file": {func(g *given) { g.Offset = 6 }, plan.Random},
		"place of a file": {func(g *given) { g.Ordinal = 1 }, plan.Random},
	} {
		changed := usual()
		c.change(&changed)
		for uses := range (plan.FileNames | plan.Random) + 1 {
			for stage, keys := range changed.keys(uses) {
				require.Equal(t, uses&c.only != c.only, keys[0] == usual().keys(uses)[stage][0], "%s, using %d", name, uses)
			}
		}
	}
}
