package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log"
	"math"
	"slices"
	"strconv"
)

// rankTolerance is relative. Engines add in different orders, so their last digits differ.
const rankTolerance = 1e-6

type nodeRank struct {
	node uint64
	rank float64
}

// A ranking is an output of PageRank.
type ranking struct {
	ranks  []nodeRank
	digest digest
	err    error // about the first malformed line
}

func (r *ranking) addLine(line []byte) {
	first, second, _ := bytes.Cut(line, []byte("\t"))
	node, badNode := strconv.ParseUint(string(first), 10, 64)
	rank, badRank := strconv.ParseFloat(string(second), 64)
	if r.err == nil && errors.Join(badNode, badRank) != nil {
		r.err = fmt.Errorf("the output has %q, which is not a node's number, a tab and a rank", line)
	}
	r.ranks = append(r.ranks, nodeRank{node, rank})
}

// finish sorts the ranks by node, and checks what needs no second opinion.
func (r *ranking) finish() error {
	slices.SortFunc(r.ranks, func(a, b nodeRank) int { return cmp.Compare(a.node, b.node) })
	var sum float64
	for _, n := range r.ranks {
		sum += n.rank
	}
	if r.err == nil && !nearly(sum, 1) {
		return fmt.Errorf("the ranks sum to %g, and not to 1", sum)
	}
	return r.err
}

// difference describes the first one, if there is any.
func (r *ranking) difference(other *ranking) error {
	if len(r.ranks) != len(other.ranks) {
		return fmt.Errorf("%d nodes against %d", len(r.ranks), len(other.ranks))
	}
	for i, ours := range r.ranks {
		if theirs := other.ranks[i]; ours.node != theirs.node || !nearly(ours.rank, theirs.rank) {
			return fmt.Errorf("node %d with rank %g against node %d with rank %g", ours.node, ours.rank, theirs.node, theirs.rank)
		}
	}
	return nil
}

// nearly is false if either is not a number.
func nearly(a, b float64) bool { return math.Abs(a-b) <= rankTolerance*min(a, b) }

// digestRanks gives a ranking the digest of an earlier one that it nearly equals,
// and else its own. Rounding before hashing would part two ranks on either side of a step.
func (s *series) digestRanks(feed func(*digester) error) (digest, error) {
	r := &ranking{}
	d := digester{onLine: r.addLine}
	if err := feed(&d); err != nil {
		return digest{}, err
	}
	if err := r.finish(); err != nil {
		return digest{}, err
	}
	for _, earlier := range s.rankings {
		difference := r.difference(earlier)
		if difference == nil {
			return earlier.digest, nil
		}
		log.Printf("%s: unlike an earlier output: %v", s, difference)
	}
	r.digest = d.digest
	s.rankings = append(s.rankings, r)
	return r.digest, nil
}
