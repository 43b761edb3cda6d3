package builtin

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/rehearse"
	"github.com/shoalmr/shoal/jobs/plan"
)

func TestIndexAgreesWithPlainCodeHoweverFilesFallIntoTasks(t *testing.T) {
	random, files := rand.New(rand.NewPCG(1, 1)), map[string][]string{}
	var streams []format.Stream
	for i := range 12 {
		name, text := fmt.Sprint("file", i), randomText(random, 10*i, strings.Split("abc \n", ""))
		streams = append(streams, format.TextStream(name, text))
		for word := range strings.FieldsSeq(text) {
			files[word] = append(files[word], name)
		}
	}
	var want string
	for _, word := range slices.Sorted(maps.Keys(files)) {
		want += word + "\t" + strings.Join(slices.Compact(slices.Sorted(slices.Values(files[word]))), "\t") + "\n"
	}
	input, err := format.FirstRecords([][]format.Stream{streams}, []plan.Format{{}}, math.MaxInt)
	require.NoError(t, err)
	for _, shares := range [][]float64{nil, {0.3, 0.35, 0.8}} {
		c := rehearse.Case{Splits: input[0].Cut(shares...)}
		program, err := Compile(plan.Code{Name: "index"}, plan.Shape{Inputs: []plan.Input{{Splits: len(c.Splits)}}})
		require.NoError(t, err)
		result, err := rehearse.Run(t.Context(), program, &c, rehearse.Options{})
		require.NoError(t, err)
		require.Equal(t, want, string(result.Text()))
	}
	require.Equal(t, []string{""}, run(t, plan.Code{Name: "index"}, 0, ""))
}
