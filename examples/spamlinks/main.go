// This job finds the links to known spam that matter: those from pages whose PageRank passes
// a threshold. It prints the page, the spam that it links to, and the page's rank.
//
//	cd examples/spamlinks
//	shoal run pagerank links.txt -o ranks
//	shoal run . ranks links.txt --file spam.txt -p threshold=0.1
package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/shoalmr/shoal/jobs/mr"
)

type link struct{ From, To string }

func main() { mr.Main(job) }

func job(p *mr.Plan) {
	threshold := mr.Param(p, "threshold", 0.001)

	// Each task makes the set once, from the side file.
	listed := p.SideText("spam.txt")
	spam := mr.Setup(func(*mr.Task) (map[string]bool, error) {
		nodes := map[string]bool{}
		for node := range strings.FieldsSeq(listed) {
			nodes[node] = true
		}
		return nodes, nil
	})

	// Both sides are filtered before the join, so that little is shuffled.
	ranks := mr.Map(p.Lines(0), func(line string, out *mr.Out[string, float64]) error {
		node, number, _ := strings.Cut(line, "\t")
		rank, err := strconv.ParseFloat(number, 64)
		if err != nil {
			return errors.New("the first input must be the output of pagerank")
		} else if rank > threshold {
			out.Emit(node, rank)
		}
		return nil
	})
	links := mr.Map(p.Lines(1), func(line string, out *mr.Out[string, string]) error {
		nodes := strings.Fields(line)
		if len(nodes) >= 2 && !strings.HasPrefix(nodes[0], "#") && spam.Get(out)[nodes[1]] {
			out.Emit(nodes[0], nodes[1])
		}
		return nil
	})
	mr.MapPairs(mr.Join(ranks, links), func(from string, j mr.Joined[float64, string], out *mr.Out[link, float64]) error {
		out.Emit(link{from, j.Right}, j.Left)
		return nil
	}).Write()
}
