package builtin

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"strings"
	"unsafe"

	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/plan"
)

// maxRounds keeps the job within its stages, at three a round.
const maxRounds = 300

// A node's links are its targets, each followed by linkEnd, which no node's name has.
const linkEnd = '\n'

type (
	shares   = mr.Data[[]byte, float64]
	shareOut = mr.Out[[]byte, float64]
)

// pageRank keeps what each node receives along its links. Its rank is that, damped, and an even
// share of all that is not passed on so: what is damped away, and what dangling nodes have.
func pageRank(p *mr.Plan) {
	rounds, damping := mr.Param(p, "rounds", 10), mr.Param(p, "damping", 0.85)
	if rounds < 0 || rounds > maxRounds {
		p.Fail(fmt.Errorf("rounds must be from 0 to %d", maxRounds))
	} else if !(damping >= 0 && damping <= 1) {
		p.Fail(errors.New("damping must be from 0 to 1"))
	}
	links := mr.Cache(mr.Reduce(edges(p), joinTargets))
	nodes := total(links, func(string) float64 { return 1 })
	received := mr.Cache(mr.MapPairs(links, func([]byte, string, *shareOut) error { return nil }))
	ranks := func(use func(node []byte, targets string, rank float64, out *shareOut)) shares {
		passed := total(received, func(share float64) float64 { return share })
		// The conversions keep some processors from fusing the operations, and so rounding otherwise.
		base := mr.Setup(func(t *mr.Task) (float64, error) { return (1 - float64(damping*sum(t, passed))) / sum(t, nodes), nil })
		return mr.CoGroup(links.With(nodes, passed), received, func(node []byte, targets []string, got *mr.Values[float64], out *shareOut) error {
			rank := base.Get(out)
			if got.Next() {
				rank += float64(damping * got.Value())
			}
			use(node, targets[0], rank, out)
			return nil
		})
	}
	for range rounds {
		received = mr.Cache(mr.Fold(ranks(passOn), mr.Sum[float64]))
	}
	ranks(func(node []byte, _ string, rank float64, out *shareOut) { out.Emit(node, rank) }).WriteAs("lines", "node", "rank")
}

func passOn(_ []byte, targets string, rank float64, out *shareOut) {
	if targets == "" {
		return
	}
	share, text := rank/float64(strings.Count(targets, string(linkEnd))), unsafe.Slice(unsafe.StringData(targets), len(targets))
	for start, at := 0, 0; at < len(text); at++ {
		if text[at] == linkEnd {
			out.Emit(text[start:at], share)
			start = at + 1
		}
	}
}

// total broadcasts each task's sum of something about its nodes.
func total[V any](in mr.Data[[]byte, V], of func(V) float64) *mr.Side[mr.None, float64] {
	return mr.Broadcast(mr.MapTask(in, func(nodes iter.Seq2[[]byte, V], out *mr.Out[mr.None, float64]) error {
		subtotal := 0.0
		for _, value := range nodes {
			subtotal += of(value)
		}
		out.Emit(mr.None{}, subtotal)
		return nil
	}))
}

func sum(t *mr.Task, subtotals *mr.Side[mr.None, float64]) (sum float64) {
	for _, subtotal := range subtotals.All(t) {
		sum += subtotal.Value
	}
	return sum
}

// edges gives each target an empty link too, as it may have none of its own.
func edges(p *mr.Plan) mr.Data[[]byte, []byte] {
	if p.Format().Kind == plan.CSV {
		return mr.Map(p.Rows(0), func(row mr.Row, out *mr.Out[[]byte, []byte]) error {
			if len(row.Fields) != 2 || row.Fields[0] == "" || row.Fields[1] == "" || strings.ContainsRune(row.Fields[1], linkEnd) {
				return errors.New("an edge is a row of two nodes, from and to")
			}
			emitEdge([]byte(row.Fields[0]), []byte(row.Fields[1]), out)
			return nil
		})
	}
	return mr.Map(p.ByteLines(0), func(line []byte, out *mr.Out[[]byte, []byte]) error {
		from, rest := nextNode(line)
		to, rest := nextNode(rest)
		switch more, _ := nextNode(rest); {
		case len(from) == 0:
		case len(to) == 0 && bytes.ContainsAny(from, ",;") || from[len(from)-1] == ',' || from[len(from)-1] == ';':
			return errors.New("an edge is two nodes with white space between them; for CSV, add --format csv, or csv:noheader")
		case len(to) == 0 || len(more) > 0:
			return errors.New("an edge is two nodes, from and to, with white space between them")
		default:
			emitEdge(from, to, out)
		}
		return nil
	})
}

func emitEdge(from, to []byte, out *mr.Out[[]byte, []byte]) {
	out.Emit(from, to)
	out.Emit(to, nil)
}

// nextNode returns nothing at a comment. Within a name, as in a URL, # is text.
func nextNode(line []byte) (node, rest []byte) {
	start := 0
	for start < len(line) && line[start] <= ' ' {
		start++
	}
	end := start
	for end < len(line) && line[end] > ' ' {
		end++
	}
	if end > start && line[start] == '#' {
		return nil, nil
	}
	return line[start:end], line[end:]
}

func joinTargets(node []byte, targets *mr.Values[[]byte], out *mr.Out[[]byte, string]) error {
	links := make([]byte, 0, 128)
	for targets.Next() {
		if target := targets.Value(); len(target) > 0 {
			links = append(append(links, target...), linkEnd)
		}
	}
	out.Emit(node, string(links))
	return nil
}
