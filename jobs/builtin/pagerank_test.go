package builtin

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/mr/mrtest"
	"github.com/shoalmr/shoal/jobs/plan"
)

func plainRanks(edges [][2]string, rounds int, damping float64) map[string]float64 {
	ranks, degrees := map[string]float64{}, map[string]float64{}
	for _, e := range edges {
		ranks[e[0]], ranks[e[1]] = 0, 0
		degrees[e[0]]++
	}
	n := float64(len(ranks))
	for node := range ranks {
		ranks[node] = 1 / n
	}
	for range rounds {
		next, dangling := map[string]float64{}, 0.0
		for node, rank := range ranks {
			if degrees[node] == 0 {
				dangling += rank
			}
		}
		for node := range ranks {
			next[node] = (1 - damping + damping*dangling) / n
		}
		for _, e := range edges {
			next[e[1]] += damping * ranks[e[0]] / degrees[e[0]]
		}
		ranks = next
	}
	return ranks
}

func TestPageRankAgreesWithPlainCode(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 24 {
		format, head, line := "", "# from to\n\n", " %s\t%s # a link\r\n"
		if i%2 == 1 {
			format, head, line = "csv", "from,to\n", "%s,\"%s\"\n"
		}
		var edges [][2]string
		texts, rounds, damping := []string{head, head, head}, i%5, []float64{0.85, 0.5, 0}[i%3]
		for range i / 2 * 3 { // with loops, repeats and dangling nodes
			e := [2]string{fmt.Sprint("page#", random.IntN(8)), fmt.Sprint("page#", random.IntN(12))}
			texts[random.IntN(len(texts))] += fmt.Sprintf(line, e[0], e[1])
			edges = append(edges, e)
		}
		code := plan.Code{Name: "pagerank", Format: format, Params: map[string]string{"rounds": fmt.Sprint(rounds), "damping": fmt.Sprint(damping)}}
		got := map[string]float64{}
		for line := range strings.Lines(strings.Join(run(t, code, random.IntN(4), texts...), "")) {
			fields := strings.Fields(line)
			rank, err := strconv.ParseFloat(fields[1], 64)
			require.NoError(t, err)
			got[fields[0]] += rank
		}
		require.InDeltaMapValues(t, plainRanks(edges, rounds, damping), got, 1e-12)
	}
	require.Equal(t, []string{""}, run(t, plan.Code{Name: "pagerank"}, 0))
}

func TestPageRankRefusesWhatIsNoGraph(t *testing.T) {
	for text, want := range map[string]string{"a\n": "two nodes", "a b c\n": "two nodes", "a,b\n": "--format csv", "a, b\n": "--format csv"} {
		_, err := mrtest.Text(pageRank, text)
		require.ErrorContains(t, err, want)
	}
	for _, params := range []map[string]string{{"rounds": "-1"}, {"rounds": "301"}, {"rounds": "many"}, {"damping": "NaN"}, {"damping": "2"}} {
		_, err := Compile(plan.Code{Name: "pagerank", Params: params}, plan.Shape{})
		require.ErrorContains(t, err, slices.Collect(maps.Keys(params))[0])
	}
	_, err := Compile(plan.Code{Name: "pagerank", Params: map[string]string{"rounds": fmt.Sprint(maxRounds)}}, plan.Shape{})
	require.NoError(t, err)
}
