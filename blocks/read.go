package blocks

import (
	"context"
	"errors"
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

// getProtocol answers a block's reference with an empty message and its encoding.
var getProtocol = rpc.Protocol{Name: "blocks/get", Role: member.Member, Limit: 4 << 10}

// Reader reads a run of blocks, from this peer's disk where it can and else from
// the nearest holder. It returns only verified bytes.
type Reader struct {
	service *Service
	ctx     context.Context
	stop    context.CancelFunc
	blocks  []block.Ref // from the current one on
	offset  int         // into the current one

	own     *store.Reader
	fetched *fetch
	ahead   *fetch // the next block, if it is not here
	remote  bool
}

// Read returns a reader of the blocks' bytes from the given offset.
func (s *Service) Read(ctx context.Context, blocks []block.Ref, offset int64) *Reader {
	for len(blocks) > 0 && offset >= int64(blocks[0].Size) {
		blocks, offset = blocks[1:], offset-int64(blocks[0].Size)
	}
	ctx, stop := context.WithCancel(ctx)
	return &Reader{service: s, ctx: ctx, stop: stop, blocks: blocks, offset: int(offset)}
}

// Remote reports whether any block had to come from another peer.
func (r *Reader) Remote() bool { return r.remote }

// Close ends the read. It never fails.
func (r *Reader) Close() error {
	r.stop()
	r.closeBlock()
	r.takeAhead().release()
	r.blocks = nil
	return nil
}

func (r *Reader) Read(p []byte) (n int, err error) {
	if len(r.blocks) == 0 {
		return 0, io.EOF
	}
	if r.own == nil && r.fetched == nil {
		r.openBlock()
	}
	if r.own != nil {
		if n, err = r.own.Read(p); err != nil {
			r.service.node.Log().Warn("a stored block is unreadable", "error", err)
			r.closeBlock()
		}
	}
	if r.own == nil {
		if n, err = r.readFetched(p); err != nil {
			return 0, err
		}
	}
	if r.offset += n; r.offset == r.blocks[0].Size {
		r.closeBlock()
		r.blocks, r.offset = r.blocks[1:], 0
	}
	return n, nil
}

func (r *Reader) openBlock() {
	if r.fetched = r.takeAhead(); r.fetched == nil {
		if own, err := r.service.store.Read(r.blocks[0]); err == nil {
			r.own = own
			if _, err := io.CopyN(io.Discard, own, int64(r.offset)); err != nil {
				r.closeBlock()
			}
		}
	}
	if len(r.blocks) > 1 && !r.service.store.Has(r.blocks[1]) && r.service.prefetching.TryAcquire(block.MaxSize) {
		r.ahead = r.service.startFetch(r.ctx, r.blocks[1])
	}
}

func (r *Reader) takeAhead() (f *fetch) {
	if f, r.ahead = r.ahead, nil; f != nil {
		r.service.prefetching.Release(block.MaxSize)
	}
	return f
}

func (r *Reader) readFetched(p []byte) (int, error) {
	if r.fetched == nil {
		r.fetched = r.service.startFetch(r.ctx, r.blocks[0])
	}
	r.remote = true
	if <-r.fetched.done; r.fetched.err != nil {
		return 0, r.fetched.err
	}
	return copy(p, r.fetched.buffer[r.offset:r.blocks[0].Size]), nil
}

func (r *Reader) closeBlock() {
	if r.own != nil {
		r.own.Close()
	}
	r.fetched.release()
	r.own, r.fetched = nil, nil
}

// fetch is a block on its way from another peer. It is held whole, because its
// hash is known to be right only at its end.
type fetch struct {
	done   chan struct{}
	buffer *blockBuffer
	err    error
}

func (s *Service) startFetch(ctx context.Context, ref block.Ref) *fetch {
	f := &fetch{done: make(chan struct{}), buffer: blockBuffers.Get().(*blockBuffer)}
	go func() {
		defer close(f.done)
		f.err = s.fetch(ctx, ref, f.buffer[:ref.Size])
	}()
	return f
}

func (f *fetch) release() {
	if f != nil {
		<-f.done
		blockBuffers.Put(f.buffer)
	}
}

// fetch asks the nearest peers and then outwards, and at last whoever Kademlia finds.
func (s *Service) fetch(ctx context.Context, ref block.Ref, plain []byte) error {
	tried := []peer.ID{s.node.ID()}
	tryAll := func(candidates []peer.ID) bool {
		for _, id := range candidates {
			if slices.Contains(tried, id) || ctx.Err() != nil {
				continue
			}
			tried = append(tried, id)
			err := s.fetchFrom(ctx, id, ref, plain)
			if err == nil {
				return true
			} else if fault.Is(err, fault.Corrupt) {
				s.node.Log().Warn("a peer sent a damaged block", "peer", s.node.View().Label(id), "error", err)
			}
		}
		return false
	}
	switch {
	case tryAll(place.Search(s.node.View(), ref.ID.Key())) || tryAll(s.node.Lookup(ctx, ref.ID.Key())):
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return fault.Errorf(fault.Unavailable, "no live peer has a sound copy of block %s; start the peers that 'shoal peers' shows as down", ref.ID)
}

func (s *Service) fetchFrom(ctx context.Context, id peer.ID, ref block.Ref, plain []byte) error {
	stream, err := getProtocol.Open(ctx, s.node.Endpoint(), id)
	if err != nil {
		return err
	}
	defer stream.Close()
	if _, err := rpc.Ask[rpc.None](stream, ref); err != nil {
		return err
	}
	decoder := block.NewHashingDecoder(stream, ref)
	defer decoder.Release()
	_, err = io.ReadFull(decoder, plain)
	return err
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
	if err = rpc.Send(stream, rpc.None{}); err == nil {
		_, err = io.Copy(stream, encoded)
	}
	return errors.Join(err, encoded.Close())
}
