package blocks

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

const (
	// blocksPerCensus bounds the blocks that are asked about, or looked after, at once.
	blocksPerCensus = 4096
	// firstRing is how many peers beyond those that should hold a block are always asked.
	firstRing = 8
)

var hasMethod = rpc.Method[hasRequest, hasReply]{Name: "blocks/has", Role: member.Member, Limit: blocksPerCensus * 64}

// presence is what a peer has said of a block.
type presence uint8

const (
	unasked presence = iota
	silent
	lacking
	unwanted // it lacks the block, and knows of no file that uses it
	present
)

type hasRequest struct {
	Blocks []member.Position
	Holds  []block.Hold // to place on those that are there
	Offer  bool         // asks which of the others are unwanted
}

type hasReply struct {
	Presence []presence
	Free     int64
}

// Placed is a block and the placement that it wants.
type Placed struct {
	block.Ref
	Policy place.Policy
}

// census finds out which peers have some blocks, asking none twice.
type census struct {
	service *Service
	view    member.View
	blocks  []member.Position
	request hasRequest // but for its blocks

	mu      sync.Mutex // guards the maps while peers are being asked
	answers map[peer.ID][]presence
	free    map[peer.ID]int64
}

// questions lists, for each peer, the indexes of the blocks to ask it about.
type questions map[peer.ID][]int

func (s *Service) newCensus(blocks []member.Position, request hasRequest) *census {
	return &census{service: s, view: s.node.View(), blocks: blocks, request: request, answers: map[peer.ID][]presence{}, free: map[peer.ID]int64{}}
}

func (c *census) answer(id peer.ID, i int) presence {
	if answers := c.answers[id]; answers != nil {
		return answers[i]
	}
	return unasked
}

func (c *census) answersOf(id peer.ID) []presence {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answers[id] == nil {
		c.answers[id] = make([]presence, len(c.blocks))
	}
	return c.answers[id]
}

func (c *census) pose(q questions, id peer.ID, i int) {
	if n := len(q[id]); c.answer(id, i) == unasked && (n == 0 || q[id][n-1] != i) {
		q[id] = append(q[id], i)
	}
}

func (c *census) ask(ctx context.Context, q questions) {
	rpc.Each(slices.Collect(maps.Keys(q)), func(id peer.ID) error {
		c.askOne(ctx, id, q[id])
		return nil
	})
}

func (c *census) askOne(ctx context.Context, id peer.ID, indexes []int) {
	request, answers := c.request, c.answersOf(id)
	for _, i := range indexes {
		request.Blocks, answers[i] = append(request.Blocks, c.blocks[i]), silent
	}
	reply, err := hasMethod.Call(ctx, c.service.node.Endpoint(), id, request)
	if err != nil || len(reply.Presence) != len(indexes) {
		return
	}
	for j, i := range indexes {
		answers[i] = max(reply.Presence[j], silent)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.free[id] = reply.Free
}

// holders returns, in order of ID, the peers that have said they have a block.
func (c *census) holders(i int) (ids []peer.ID) {
	for id, answers := range c.answers {
		if answers[i] == present {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// poseToAll asks every live member.
func (c *census) poseToAll(q questions, i int) {
	for j := range c.view.Peers() {
		if p := &c.view.Peers()[j]; p.Trusted() {
			c.pose(q, p.ID, i)
		}
	}
}

// find asks the likeliest peers, and then all the rest about the blocks that are
// short of copies. It returns each block's holders.
func (s *Service) find(ctx context.Context, blocks []Placed, holds []block.Hold) (holders [][]peer.ID, err error) {
	for batch := range slices.Chunk(blocks, blocksPerCensus) {
		positions := make([]member.Position, len(batch))
		for i, b := range batch {
			positions[i] = b.ID.Position()
		}
		c, near, far := s.newCensus(positions, hasRequest{Holds: holds}), questions{}, questions{}
		for i, b := range batch {
			b.Policy.Copies += firstRing
			for _, id := range place.Place(c.view, positions[i], b.Policy, place.Live) {
				c.pose(near, id, i)
			}
		}
		c.ask(ctx, near)
		for i, b := range batch {
			if len(c.holders(i)) < b.Policy.Copies {
				c.poseToAll(far, i)
			}
		}
		c.ask(ctx, far)
		for i := range batch {
			holders = append(holders, c.holders(i))
		}
	}
	return holders, context.Cause(ctx)
}

// Locate returns, for each block, the live peers that really hold it.
func (s *Service) Locate(ctx context.Context, blocks []Placed) ([][]peer.ID, error) {
	return s.find(ctx, blocks, nil)
}

// AppendBlocks appends blocks that share a policy.
func AppendBlocks(blocks []Placed, refs []block.Ref, policy place.Policy) []Placed {
	for _, ref := range refs {
		blocks = append(blocks, Placed{ref, policy})
	}
	return blocks
}

// AppendFile appends a file's blocks.
func AppendFile(blocks []Placed, file *names.File) []Placed {
	return AppendBlocks(blocks, file.Manifest.Blocks, file.Policy)
}

func checkHolds(holds []block.Hold) error {
	if slices.ContainsFunc(holds, func(h block.Hold) bool { return !h.Policy.Valid() }) {
		return fault.Errorf(fault.Invalid, "malformed hold")
	}
	return nil
}

func (s *Service) handleHas(_ context.Context, _ peer.ID, request hasRequest) (reply hasReply, err error) {
	var has []bool
	if len(request.Holds) == 0 {
		has, err = s.store.Has(request.Blocks...)
	} else if err = checkHolds(request.Holds); err == nil {
		has, err = s.store.Hold(request.Blocks, request.Holds)
		err = cmp.Or(err, s.node.Ledger().DB().Sync())
	}
	if err == nil && request.Offer {
		err = s.tree.CatchUp()
	}
	if err != nil {
		return reply, err
	}
	reply = hasReply{make([]presence, len(has)), s.store.Usage().Free}
	return reply, s.node.Ledger().DB().View(func(tx *db.Tx) error {
		for i, at := range request.Blocks {
			switch {
			case has[i]:
				reply.Presence[i] = present
			case request.Offer && len(names.Wanted(tx, at)) == 0:
				reply.Presence[i] = unwanted
			default:
				reply.Presence[i] = lacking
			}
		}
		return nil
	})
}
