package builtin

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"
	"unsafe"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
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
			share := 0.0
			for got.Next() {
				share += got.Value()
			}
			use(node, targets[0], base.Get(out)+float64(damping*share), out)
			return nil
		})
	}
	for range rounds {
		received = mr.Cache(mr.Combine(mr.Reduce(mr.MapTask(ranks(passOn), bundle), unbundle), mr.Sum[float64]))
	}
	ranks(func(node []byte, _ string, rank float64, out *shareOut) { out.Emit(node, rank) }).WriteAs("lines", "node", "rank")
}

// passOn emits a node's links, and the share of its rank that each of them gets.
func passOn(_ []byte, targets string, rank float64, out *shareOut) {
	if targets != "" {
		out.Emit(unsafe.Slice(unsafe.StringData(targets), len(targets)), rank/float64(strings.Count(targets, string(linkEnd))))
	}
}

// Sorting a share for each link would be most of a round. So shares travel in bundles, by the hashes of
// their targets, and are added up after the shuffle, a few targets at a time. Each is its 8 bytes and its link.
const bundles, bundleBytes = 512, 8 << 10

func bundle(shares iter.Seq2[[]byte, float64], out *mr.Out[uint16, []byte]) error {
	var open [bundles][]byte
	for targets, share := range shares {
		for start, at := 0, 0; at < len(targets); at++ {
			if targets[at] != linkEnd {
				continue
			}
			i := kernel.HashPartition(kernel.Hash(targets[start:at]), bundles)
			open[i] = append(binary.LittleEndian.AppendUint64(open[i], math.Float64bits(share)), targets[start:at+1]...)
			if start = at + 1; len(open[i]) >= bundleBytes {
				out.Emit(uint16(i), open[i])
				open[i] = open[i][:0]
			}
		}
	}
	for i, rest := range open {
		if len(rest) > 0 {
			out.Emit(uint16(i), rest)
		}
	}
	return nil
}

func unbundle(_ uint16, bundled *mr.Values[[]byte], out *shareOut) error {
	for bundled.Next() {
		for rest := bundled.Value(); len(rest) > 0; {
			end := 8 + bytes.IndexByte(rest[8:], linkEnd)
			out.Emit(rest[8:end], math.Float64frombits(binary.LittleEndian.Uint64(rest)))
			rest = rest[end+1:]
		}
	}
	return nil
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
