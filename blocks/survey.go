package blocks

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/blocks/store"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

// A span covers from shortestSpan to longestSpan blocks.
const shortestSpan, longestSpan = 8, 128

var compareMethod = rpc.Method[[]store.Span, []bool]{Name: "blocks/compare", Role: member.Member, Limit: blocksPerCensus * 8}

func (s *Service) handleCompare(_ context.Context, _ peer.ID, spans []store.Span) ([]bool, error) {
	if slices.ContainsFunc(spans, func(span store.Span) bool { return span.Count > longestSpan }) {
		return nil, fault.Errorf(fault.Invalid, "malformed span")
	}
	return s.store.Agrees(spans)
}

// survey finds out where some of this peer's blocks belong, and where they are.
type survey struct {
	*census
	now     time.Time
	duties  []duty
	refuses map[peer.ID]bool
	// inOrder is set if the blocks are all that this peer has in their part of the
	// key space, so that spans of them can be compared.
	inOrder bool
	tight   bool // this peer needs room
}

// duty is one block of a survey.
type duty struct {
	store.Block
	// wait is how long a lost peer is expected back.
	wait time.Duration
	// shed leaves this peer out of the block's placement.
	shed bool
	// named is the peers that Place names, some of which may be down. They are too few
	// for the block's policies if scarce is set.
	named  []peer.ID
	scarce bool
}

func (s *Service) newSurvey(blocks []store.Block, inOrder bool, wait time.Duration) *survey {
	v := &survey{now: time.Now(), refuses: s.upkeep.refusing(), inOrder: inOrder, tight: s.store.Usage().Tight(), duties: make([]duty, len(blocks))}
	positions := make([]member.Position, len(blocks))
	for i, b := range blocks {
		v.duties[i], positions[i] = duty{Block: b, wait: wait}, b.At
	}
	v.census = s.newCensus(positions, hasRequest{Offer: true})
	own := v.answersOf(s.node.ID())
	for i, b := range blocks {
		if own[i] = lacking; b.Intact {
			own[i] = present
		}
	}
	return v
}

// run leaves each block with the peers that should hold it, and their answers.
func (v *survey) run(ctx context.Context) {
	v.settle(ctx)
	// Elsewhere there may be copies that make a gap less pressing.
	far := questions{}
	for i, d := range v.duties {
		if v.gaps(i) != nil && v.short(i) || v.awaits(d) && len(v.holders(i)) < 2 {
			v.poseToAll(far, i)
		}
	}
	v.ask(ctx, far)
	again := false
	for i, d := range v.duties {
		if v.awaits(d) && len(v.holders(i)) < 2 {
			v.duties[i].wait, again = min(d.wait, v.service.pace.urgently()), true
		}
	}
	if again {
		v.settle(ctx)
	}
}

// settle asks the named peers, going further out past those that have no room.
func (v *survey) settle(ctx context.Context) {
	for more := true; more; {
		q := questions{}
		for i := range v.duties {
			v.name(i, q)
		}
		rpc.Each(slices.Collect(maps.Keys(q)), func(id peer.ID) error {
			rest := v.compare(ctx, id, q[id])
			v.set(id, rest, silent)
			if len(rest) > 0 && v.service.node.Share(ctx, id) == nil { // so that it knows what it should want
				v.askOne(ctx, id, rest)
			}
			v.service.upkeep.noteSilence(id, len(rest) > 0 && v.answersOf(id)[rest[0]] == silent)
			return nil
		})
		more = false
		for id, indexes := range q {
			more = more || slices.ContainsFunc(indexes, func(i int) bool { return !v.takes(id, i) })
		}
	}
}

func (v *survey) set(id peer.ID, indexes []int, answer presence) {
	answers := v.answersOf(id)
	for _, i := range indexes {
		answers[i] = answer
	}
}

// takes reports whether a live peer has a block or, as far as is known, would take it.
func (v *survey) takes(id peer.ID, i int) bool {
	switch v.answer(id, i) {
	case lacking:
		return !v.refuses[id] && v.free[id] >= roomFor(v.duties[i].Block)
	case silent: // it answers probes and nothing else, and is waited for like a lost peer
		return v.service.upkeep.silentFor(id) < max(v.duties[i].wait, v.service.pace.retry())
	default:
		return true
	}
}

// roomFor allows for the block's line in a pack's contents.
func roomFor(b store.Block) int64 { return b.Length + 128 }

func (v *survey) name(i int, q questions) {
	d, self := &v.duties[i], v.service.node.ID()
	d.named, d.scarce = d.named[:0], false
	for _, policy := range d.Policies {
		ids := place.Place(v.view, d.At, policy, func(p *member.Peer) bool {
			switch {
			case p.ID == self:
				return !d.shed
			case !p.Up:
				return v.now.Sub(p.Since) < d.wait
			}
			return v.takes(p.ID, i)
		})
		d.scarce = d.scarce || len(ids) < policy.Copies
		for _, id := range ids {
			if !slices.Contains(d.named, id) {
				d.named = append(d.named, id)
			}
			if v.view.Peer(id).Up {
				v.pose(q, id, i)
			}
		}
	}
}

// compare settles what it can by spans, and returns the blocks still in question.
func (v *survey) compare(ctx context.Context, id peer.ID, indexes []int) (rest []int) {
	var spans []store.Span
	var runs [][]int
	for n := 0; len(indexes) > 0; indexes = indexes[n:] {
		for n = 1; n < min(len(indexes), longestSpan) && indexes[n] == indexes[0]+n; {
			n++
		}
		if !v.inOrder || n < shortestSpan {
			rest = append(rest, indexes[:n]...)
			continue
		}
		var span store.Span
		for _, i := range indexes[:n] {
			span.Add(v.blocks[i])
		}
		spans, runs = append(spans, span), append(runs, indexes[:n])
	}
	if len(spans) == 0 {
		return rest
	}
	agrees, _ := compareMethod.Call(ctx, v.service.node.Endpoint(), id, spans) // asking will tell
	for j, run := range runs {
		if j < len(agrees) && agrees[j] {
			v.set(id, run, present)
		} else {
			rest = append(rest, run...)
		}
	}
	return rest
}

// awaits reports whether a block counts on a peer that is down.
func (v *survey) awaits(d duty) bool {
	return slices.ContainsFunc(d.named, func(id peer.ID) bool { return !v.view.Peer(id).Up })
}

// gaps returns the other named peers that lack a block.
func (v *survey) gaps(i int) (ids []peer.ID) {
	for _, id := range v.duties[i].named {
		// A peer cannot know that it wants a block whose write is not committed.
		if answer := v.answer(id, i); id != v.service.node.ID() && (answer == lacking || answer == unwanted && len(v.duties[i].Holds) > 0) {
			ids = append(ids, id)
		}
	}
	return ids
}

// short reports whether a block has fewer copies than it could have.
func (v *survey) short(i int) bool { return len(v.holders(i)) < len(v.duties[i].named) }

// all reports whether every named peer has given one of these answers.
func (v *survey) all(i int, answers ...presence) bool {
	return !slices.ContainsFunc(v.duties[i].named, func(id peer.ID) bool { return !slices.Contains(answers, v.answer(id, i)) })
}

// nearest reports whether no nearer peer is known to have a block.
func (v *survey) nearest(i int) bool {
	for p := range v.view.Ranked(v.blocks[i]) {
		if v.answer(p.ID, i) == present {
			return p.ID == v.service.node.ID()
		}
	}
	return false
}
