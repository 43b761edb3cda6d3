package blocks

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/blocks/store"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

// putProtocol passes a block down a chain of holders, so that the writer sends
// it once. The request goes first; the holder says whether anyone in the chain
// lacks the bytes; if so they follow; and a receipt comes back once they are synced.
var putProtocol = rpc.Protocol{Name: "blocks/put", Role: member.Member, Limit: 16 << 10}

// askAbove is the size of block below which asking costs more than sending.
const askAbove = 64 << 10

type putRequest struct {
	Ref  block.Ref
	Hold block.Hold
	Next []peer.ID // the rest of the chain
}

type receipt struct {
	Holders []peer.ID
	Problem *fault.Error // why the peer itself is not among them
}

// put stores a block on the peers that Place names, going further out when one
// fails. It is an error only if no peer took it.
func (s *Service) put(ctx context.Context, ref block.Ref, plain []byte, hold block.Hold, copies int) (holders []peer.ID, err error) {
	policy, self := place.Policy{Copies: copies}, s.node.ID()
	for ctx.Err() == nil {
		missing := slices.DeleteFunc(place.Place(s.node.View(), ref.ID.Key(), policy), func(id peer.ID) bool {
			return slices.Contains(holders, id)
		})
		if len(missing) == 0 {
			if len(holders) == 0 {
				return nil, fmt.Errorf("no peer could store a block: %w", cmp.Or(err, fault.Errorf(fault.Unavailable, "no member is up")))
			}
			return holders, nil
		}
		keep := slices.Contains(missing, self)
		others := slices.DeleteFunc(missing, func(id peer.ID) bool { return id == self })
		r := s.newRelay(ctx, putRequest{Ref: ref, Hold: hold, Next: others}, keep)
		if r.wanted {
			_ = block.Encode(r, ref.ID, plain) // the relay keeps its own errors
		}
		holders = append(holders, r.finish()...)
		// Only a peer that was asked directly is blamed. The rest get another turn.
		if r.ownErr != nil {
			policy.Avoid, err = append(policy.Avoid, self), r.ownErr
		}
		if r.nextErr != nil {
			policy.Avoid, err = append(policy.Avoid, others[0]), r.nextErr
		}
	}
	return nil, context.Cause(ctx)
}

func (s *Service) handlePut(ctx context.Context, stream *rpc.Stream) error {
	request, err := rpc.Receive[putRequest](stream)
	if err != nil {
		return err
	}
	if !request.Ref.Valid() || len(request.Next) > place.MaxCopies {
		return fault.Errorf(fault.Invalid, "malformed request to store a block")
	}
	r := s.newRelay(ctx, request, true)
	if request.Ref.Size > askAbove {
		err = rpc.Send(stream, r.wanted)
	}
	if err == nil && (r.wanted || request.Ref.Size <= askAbove) {
		decoder := block.NewHashingDecoder(io.TeeReader(stream, r), request.Ref)
		err = decoder.Drain()
		decoder.Release()
	}
	if err != nil {
		r.discard()
		return err
	}
	holders := r.finish()
	return rpc.Send(stream, receipt{Holders: holders, Problem: fault.From(r.ownErr)})
}

// relay is one link of the chain: it writes a block's encoding to this peer's
// store and to the next peer. Either may fail without stopping the other.
type relay struct {
	self    peer.ID
	store   *store.Store
	request putRequest
	keep    bool
	wanted  bool // someone from here on needs the bytes

	pending *store.Pending
	ownErr  error

	next      *rpc.Stream
	nextWants bool
	nextErr   error
}

func (s *Service) newRelay(ctx context.Context, request putRequest, keep bool) *relay {
	r := &relay{self: s.node.ID(), store: s.store, request: request, keep: keep}
	if len(request.Next) > 0 {
		r.next, r.nextErr = putProtocol.Open(ctx, s.node.Endpoint(), request.Next[0])
	}
	if r.next != nil {
		r.nextErr = rpc.Send(r.next, putRequest{Ref: request.Ref, Hold: request.Hold, Next: request.Next[1:]})
	}
	if keep && !s.store.Sound(request.Ref) {
		r.pending, r.ownErr = s.store.Create(request.Ref)
	}
	if r.next != nil && r.nextErr == nil {
		if r.nextWants = true; request.Ref.Size > askAbove {
			r.nextWants, r.nextErr = rpc.Receive[bool](r.next)
		}
	}
	r.wanted = r.pending != nil || r.nextWants
	return r
}

func (r *relay) Write(encoded []byte) (int, error) {
	if r.nextWants && r.nextErr == nil {
		_, r.nextErr = r.next.Write(encoded)
	}
	if r.pending != nil && r.ownErr == nil {
		_, r.ownErr = r.pending.Write(encoded)
	}
	return len(encoded), nil
}

// finish commits the block here, and returns every peer from here on that has it.
func (r *relay) finish() (holders []peer.ID) {
	defer r.discard()
	if r.keep && r.ownErr == nil {
		if r.pending != nil {
			r.ownErr, r.pending = r.pending.Commit(r.request.Hold), nil
		} else {
			r.ownErr = r.store.Hold(r.request.Ref, r.request.Hold)
		}
	}
	if r.next != nil && r.nextErr == nil {
		var reply receipt
		reply, r.nextErr = rpc.Receive[receipt](r.next)
		holders = slices.DeleteFunc(slices.Clone(r.request.Next), func(id peer.ID) bool { return !slices.Contains(reply.Holders, id) })
		if r.nextErr == nil && !slices.Contains(holders, r.next.Peer()) {
			r.nextErr = fmt.Errorf("peer %s: %w", r.next.Peer(), cmp.Or(reply.Problem, &fault.Error{Code: fault.Internal, Message: "refused"}))
		}
	}
	if r.keep && r.ownErr == nil {
		holders = append(holders, r.self)
	}
	return holders
}

func (r *relay) discard() {
	if r.pending != nil {
		r.pending.Discard()
	}
	if r.next != nil {
		r.next.Close()
	}
}
