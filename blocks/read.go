package blocks

import (
	"context"
	"io"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/store"
)

// A reader fetches ahead until it has either this many blocks or a large one's bytes.
const blocksAhead = 32

// Reader reads a run of blocks, from this peer's disk where it can and else from
// another holder. It returns only verified bytes.
type Reader struct {
	service *Service
	ctx     context.Context
	stop    context.CancelFunc
	blocks  []Placed // from the current one on
	offset  int      // into the current one

	own     *store.Reader
	fetched *fetching
	ahead   []*fetching // for the blocks after the current one; nil for those that are here
	remote  bool
}

// Read returns a reader of the blocks' bytes from the given offset.
func (s *Service) Read(ctx context.Context, blocks []Placed, offset int64) *Reader {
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
	for len(r.ahead) > 0 {
		r.takeAhead().release()
	}
	r.blocks = nil
	return nil
}

// Read gives as many whole frames of one block as fit.
func (r *Reader) Read(p []byte) (int, error) {
	n, err := r.read(p)
	for more := 0; err == nil && r.offset > 0 && len(p)-n >= block.FrameSize; n += more {
		more, err = r.read(p[n:])
	}
	return n, err
}

func (r *Reader) read(p []byte) (n int, err error) {
	if len(r.blocks) == 0 {
		return 0, io.EOF
	}
	if r.own == nil && r.fetched == nil {
		r.openBlock()
	}
	if r.own != nil {
		if n, err = r.own.Read(p); err != nil {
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
	if len(r.ahead) > 0 {
		r.fetched = r.takeAhead()
	}
	if r.fetched == nil {
		if own, err := r.service.store.Read(r.blocks[0].Ref); err == nil {
			r.own = own
			if _, err := io.CopyN(io.Discard, own, int64(r.offset)); err != nil {
				r.closeBlock()
			}
		}
	}
	// Looking ahead would double the cost of small blocks that are all here.
	if r.remote || r.own == nil || r.blocks[0].Size >= smallBlock {
		r.lookAhead()
	}
}

func (r *Reader) lookAhead() {
	size := 0
	for i, b := range r.blocks[1:min(len(r.blocks), 1+blocksAhead)] {
		if size >= batchBytes {
			return
		}
		if size += b.Size; i < len(r.ahead) {
			continue
		}
		var f *fetching
		if has, _ := r.service.store.Has(b.ID.Position()); !has[0] {
			if !r.service.prefetching.TryAcquire(weightOf(b.Ref)) {
				return
			}
			f = r.service.startFetch(r.ctx, b)
		}
		r.ahead = append(r.ahead, f)
	}
}

func weightOf(ref block.Ref) int64 {
	if ref.Size < smallBlock {
		return int64(ref.Size)
	}
	return block.MaxSize
}

func (r *Reader) takeAhead() (f *fetching) {
	if f, r.ahead = r.ahead[0], r.ahead[1:]; f != nil {
		r.service.prefetching.Release(weightOf(f.ref))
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
	return copy(p, r.fetched.plain[r.offset:]), nil
}

func (r *Reader) closeBlock() {
	if r.own != nil {
		r.own.Close()
	}
	r.fetched.release()
	r.own, r.fetched = nil, nil
}

// fetching is a block on its way from another peer.
type fetching struct {
	ref   block.Ref
	done  chan struct{}
	plain plainBlock
	err   error
}

func (s *Service) startFetch(ctx context.Context, b Placed) *fetching {
	f := &fetching{ref: b.Ref, done: make(chan struct{})}
	go func() {
		defer close(f.done)
		f.plain, f.err = s.fetch(ctx, b)
	}()
	return f
}

func (f *fetching) release() {
	if f != nil {
		<-f.done
		f.plain.release()
	}
}
