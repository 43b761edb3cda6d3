package blocks

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"slices"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/blocks/store"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

// putProtocol passes a batch of blocks down a chain of holders, so that the writer
// sends it once. The request goes first; the holder says which blocks anyone in the
// chain lacks; those follow; and a receipt comes back once all are synced.
var putProtocol = rpc.Protocol{Name: "blocks/put", Role: member.Member, Limit: 1 << 20}

// A batch ends with the block that brings it to either limit.
const (
	batchBytes  = 4 << 20
	batchBlocks = 2048
)

type putRequest struct {
	Refs  []block.Ref
	Holds []block.Hold
	Next  []peer.ID // the rest of the chain
}

// receipt says how the chain fared from one peer on. A peer that is in neither list
// was not reached.
type receipt struct {
	Holders  []peer.ID
	Refusals []refusal
}

type refusal struct {
	Peer peer.ID
	Why  *fault.Error
}

// send passes blocks to a chain of peers, which may include this one. encode writes
// the encoding of each that is wanted, to a writer that never fails.
func (s *Service) send(ctx context.Context, refs []block.Ref, holds []block.Hold, chain []peer.ID, encode func(w io.Writer, i int) error) (receipt, error) {
	others := slices.DeleteFunc(slices.Clone(chain), func(id peer.ID) bool { return id == s.node.ID() })
	r := s.newRelay(ctx, putRequest{refs, holds, others}, len(others) < len(chain))
	result, err := r.run(encode)
	// Only a peer that was dialled from here is blamed for a broken link.
	if r.nextErr != nil {
		result.Refusals = append(result.Refusals, refusal{others[0], fault.From(r.nextErr)})
	}
	return result, cmp.Or(err, context.Cause(ctx))
}

func (s *Service) handlePut(ctx context.Context, stream *rpc.Stream) error {
	request, err := rpc.Receive[putRequest](stream)
	if err != nil {
		return err
	}
	if len(request.Refs) > batchBlocks || len(request.Next) > place.MaxCopies || checkHolds(request.Holds) != nil ||
		slices.ContainsFunc(request.Refs, func(ref block.Ref) bool { return !ref.Valid() }) {
		return fault.Errorf(fault.Invalid, "malformed request to store blocks")
	}
	// The names that the sender has shared may be the only reason to keep the blocks.
	if err := s.tree.CatchUp(); err != nil {
		return err
	}
	r := s.newRelay(ctx, request, true)
	sendErr := rpc.Send(stream, r.wanted)
	result, err := r.run(func(w io.Writer, i int) error {
		if sendErr != nil {
			return sendErr
		}
		decoder := block.NewHashingDecoder(io.TeeReader(stream, w), request.Refs[i])
		defer decoder.Release()
		return decoder.Drain()
	})
	if err != nil {
		return err
	}
	return rpc.Send(stream, result)
}

var relayBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

// relay is one link of the chain: it writes blocks' encodings to this peer's store
// and to the next peer. Either may fail without stopping the other.
type relay struct {
	service *Service
	request putRequest
	keep    bool
	wanted  []bool // by someone from here on
	current int

	ownWants []bool
	pack     *store.Pack
	ownErr   error

	next      *rpc.Stream
	buffer    *bufio.Writer
	nextWants []bool
	nextErr   error
}

func (s *Service) newRelay(ctx context.Context, request putRequest, keep bool) *relay {
	n := len(request.Refs)
	r := &relay{service: s, request: request, keep: keep, wanted: make([]bool, n), ownWants: make([]bool, n), nextWants: make([]bool, n)}
	if len(request.Next) > 0 {
		r.next, r.nextErr = putProtocol.Open(ctx, s.node.Endpoint(), request.Next[0])
	}
	if r.next != nil {
		r.buffer = relayBuffers.Get().(*bufio.Writer)
		r.buffer.Reset(r.next)
		r.nextErr = rpc.Send(r.next, putRequest{request.Refs, request.Holds, request.Next[1:]})
	}
	if keep {
		r.ownErr = r.holdOwn()
	}
	if r.next != nil && r.nextErr == nil {
		var wants []bool
		wants, r.nextErr = rpc.Receive[[]bool](r.next)
		copy(r.nextWants, wants)
	}
	for i := range r.wanted {
		r.wanted[i] = r.ownWants[i] && r.ownErr == nil || r.nextWants[i]
	}
	return r
}

// holdOwn holds the sound copies that are here, and starts a pack for the rest.
func (r *relay) holdOwn() error {
	blocks, positions := r.service.store, make([]member.Position, len(r.request.Refs))
	for i, ref := range r.request.Refs {
		positions[i] = ref.ID.Position()
	}
	has, err := blocks.Hold(positions, r.request.Holds)
	if err != nil {
		return err
	}
	for i, ref := range r.request.Refs {
		r.ownWants[i] = !has[i] || blocks.Copy(io.Discard, ref) != nil
	}
	if slices.Contains(r.ownWants, true) {
		r.pack, err = blocks.NewPack()
	}
	return err
}

func (r *relay) Write(encoded []byte) (int, error) {
	if r.nextWants[r.current] && r.nextErr == nil {
		_, r.nextErr = r.buffer.Write(encoded)
	}
	if r.ownWants[r.current] && r.ownErr == nil {
		_, r.ownErr = r.pack.Write(encoded)
	}
	return len(encoded), nil
}

// run passes the wanted blocks on and commits them here.
func (r *relay) run(encode func(io.Writer, int) error) (receipt, error) {
	defer r.close()
	for i, ref := range r.request.Refs {
		if r.current = i; !r.wanted[i] {
			continue
		}
		if err := encode(r, i); err != nil {
			return receipt{}, err
		}
		if r.ownWants[i] && r.ownErr == nil {
			r.pack.End(ref)
		}
	}
	if r.next != nil && r.nextErr == nil {
		r.nextErr = r.buffer.Flush()
	}
	if r.pack != nil && r.ownErr == nil {
		r.ownErr, r.pack = r.pack.Commit(r.request.Holds), nil
	}
	if r.keep && r.ownErr == nil {
		r.ownErr = r.service.node.Ledger().DB().Sync()
	}
	return r.receipt(), nil
}

func (r *relay) receipt() (result receipt) {
	if r.next != nil && r.nextErr == nil {
		var reply receipt
		reply, r.nextErr = rpc.Receive[receipt](r.next)
		for _, id := range r.request.Next {
			if slices.Contains(reply.Holders, id) {
				result.Holders = append(result.Holders, id)
			} else if i := slices.IndexFunc(reply.Refusals, func(no refusal) bool { return no.Peer == id && no.Why != nil }); i >= 0 {
				result.Refusals = append(result.Refusals, reply.Refusals[i])
			} else if id == r.next.Peer() && r.nextErr == nil {
				r.nextErr = fault.Errorf(fault.Invalid, "it gave no reason")
			}
		}
	}
	if self := r.service.node.ID(); r.ownErr != nil {
		result.Refusals = append(result.Refusals, refusal{self, fault.From(r.ownErr)})
	} else if r.keep {
		result.Holders = append(result.Holders, self)
	}
	return result
}

func (r *relay) close() {
	if r.pack != nil {
		r.pack.Discard()
	}
	if r.next != nil {
		r.buffer.Reset(nil)
		relayBuffers.Put(r.buffer)
		r.next.Close()
	}
}
