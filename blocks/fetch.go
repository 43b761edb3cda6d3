package blocks

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

const (
	// Another holder is asked after leastPatience and three times the usual time.
	leastPatience = 200 * time.Millisecond
	mostAtOnce    = 3
	// slowFor is how long a holder that was overtaken is asked last.
	slowFor = time.Minute
)

// getProtocol answers a block's reference with an empty message and its encoding.
var getProtocol = rpc.Protocol{Name: "blocks/get", Role: member.Member, Limit: 4 << 10}

// plainBlock is a block from another peer. It is held whole, because its hash is
// known to be right only at its end.
type plainBlock []byte

func newPlainBlock(size int) plainBlock {
	if size < smallBlock {
		return make(plainBlock, size)
	}
	return blockBuffers.Get().(*blockBuffer)[:size]
}

func (b plainBlock) release() {
	if len(b) >= smallBlock {
		blockBuffers.Put((*blockBuffer)(b[:block.MaxSize]))
	}
}

// sources remembers how fetches have gone.
type sources struct {
	mu    sync.Mutex
	usual map[bool]time.Duration // by whether the block is small
	slow  map[peer.ID]time.Time
}

func (s *sources) patience(ref block.Ref) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return leastPatience + 3*s.usual[ref.Size < smallBlock]
}

func (s *sources) note(ref block.Ref, took time.Duration, overtaken []peer.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.usual == nil {
		s.usual, s.slow = map[bool]time.Duration{}, map[peer.ID]time.Time{}
	}
	s.usual[ref.Size < smallBlock] = (s.usual[ref.Size < smallBlock] + took) / 2
	for _, id := range overtaken {
		s.slow[id] = time.Now()
	}
}

// order puts the holders that have lately been slow last, and those in this zone first.
func (s *sources) order(view member.View, self peer.ID, ids []peer.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cost := func(id peer.ID) int {
		if since, slow := s.slow[id]; slow && time.Since(since) < slowFor {
			return 2
		} else if view.Peer(id).Zone != view.Peer(self).Zone {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(ids, func(a, b peer.ID) int { return cost(a) - cost(b) })
}

// fetch asks the peers that should have a block, then those that say they do, and
// at last whoever Kademlia finds.
func (s *Service) fetch(ctx context.Context, b Placed) (plainBlock, error) {
	tried := []peer.ID{s.node.ID()}
	for _, candidates := range []func() []peer.ID{
		func() []peer.ID { return place.Place(s.node.View(), b.ID.Position(), b.Policy, place.Live) },
		func() []peer.ID {
			holders, _ := s.Locate(ctx, []Placed{{b.Ref, place.Policy{Copies: place.MaxCopies}}}) // ctx is checked below
			tried = tried[:1]                                                                     // one that has just answered may have failed only with its relay
			return holders[0]
		},
		func() []peer.ID { return s.node.Lookup(ctx, b.ID.Key()) },
	} {
		ids := candidates()
		ids = slices.DeleteFunc(ids, func(id peer.ID) bool { return slices.Contains(tried, id) })
		s.sources.order(s.node.View(), s.node.ID(), ids)
		if plain := s.race(ctx, b.Ref, ids); plain != nil {
			return plain, nil
		} else if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		tried = append(tried, ids...)
	}
	return nil, fault.Errorf(fault.Unavailable, "no live peer has a sound copy of block %s; start the peers that 'shoal peers' shows as down", b.ID)
}

// race asks peers in turn, going on to the next when one fails or is slow. It returns
// the first sound copy, or nil.
func (s *Service) race(ctx context.Context, ref block.Ref, ids []peer.ID) (won plainBlock) {
	type attempt struct {
		from  peer.ID
		plain plainBlock
		took  time.Duration
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan attempt)
	var running []peer.ID
	for len(running) > 0 || len(ids) > 0 && ctx.Err() == nil {
		var impatient <-chan time.Time
		if len(ids) > 0 && len(running) < mostAtOnce && ctx.Err() == nil {
			from := ids[0]
			ids, running, impatient = ids[1:], append(running, from), time.After(s.sources.patience(ref)<<(2*len(running)))
			go func() {
				start := time.Now()
				plain := s.fetchFrom(ctx, from, ref)
				ended <- attempt{from, plain, time.Since(start)}
			}()
		}
		select {
		case <-impatient:
		case a := <-ended:
			i := slices.Index(running, a.from)
			if a.plain != nil && won == nil {
				s.sources.note(ref, a.took, running[:i])
				won = a.plain
				stop()
			} else {
				a.plain.release()
			}
			running = slices.Delete(running, i, i+1)
		}
	}
	return won
}

func (s *Service) fetchFrom(ctx context.Context, id peer.ID, ref block.Ref) plainBlock {
	stream, err := getProtocol.Open(ctx, s.node.Endpoint(), id)
	if err != nil {
		return nil
	}
	defer stream.Close()
	if _, err := rpc.Ask[rpc.None](stream, ref); err != nil {
		return nil
	}
	plain, decoder := newPlainBlock(ref.Size), block.NewHashingDecoder(stream, ref)
	defer decoder.Release()
	if _, err = io.ReadFull(decoder, plain); err == nil {
		return plain
	}
	plain.release()
	if fault.Is(err, fault.Corrupt) {
		s.node.Log().Warn("a peer sent a damaged block", "peer", s.node.View().Label(id), "error", err)
		_, _ = verifyMethod.Call(ctx, s.node.Endpoint(), id, []block.Ref{ref}) // else its scrub finds it
	}
	return nil
}

func (s *Service) handleGet(_ context.Context, stream *rpc.Stream) error {
	ref, err := rpc.Receive[block.Ref](stream)
	if err != nil {
		return err
	}
	encoded, err := s.store.Encoded(ref)
	if err != nil {
		return err
	}
	defer encoded.Close()
	if err = rpc.Send(stream, rpc.None{}); err == nil {
		_, err = io.Copy(stream, encoded.Reader)
	}
	return err
}
