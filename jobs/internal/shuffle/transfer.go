package shuffle

import (
	"bufio"
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
)

// On a shuffle stream, a request is answered for each of its tasks in turn:
// the sizes of its pieces, and then their bytes, cut down to the
// partitions asked for.
type request struct {
	Stage      int
	Tasks      []int
	Digests    []lineage.Digest // of the outputs that are wanted
	Partitions []int
}

const (
	tasksPerRequest = 1024
	sendBuffer      = 256 << 10
	// maxPiece allows for a full piece and one more record of the largest size.
	maxPiece = 3 * kernel.MaxRecord
	// A fetch that fails is tried again after a pause that doubles. Once that has
	// reached patience, the holder is reported too.
	firstPause, patience, lastPause = 100 * time.Millisecond, 800 * time.Millisecond, 10 * time.Second
)

type wanted struct {
	gathering *gathering
	task      int
}

// fetcher pulls from one peer over one long stream.
type fetcher struct {
	holder peer.ID
	queue  []wanted // under the exchange's lock
	wake   chan struct{}
	stream *rpc.Stream
}

func (f *fetcher) add(w wanted) {
	f.queue = append(f.queue, w)
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// fetcherFor needs the lock.
func (x *Exchange) fetcherFor(holder peer.ID) *fetcher {
	f := x.fetchers[holder]
	if f == nil {
		f = &fetcher{holder: holder, wake: make(chan struct{}, 1)}
		x.fetchers[holder] = f
		x.fetching.Go(func() { x.runFetcher(f) })
	}
	return f
}

func (x *Exchange) runFetcher(f *fetcher) {
	defer f.hangUp()
	for pause := time.Duration(0); x.ctx.Err() == nil; {
		g, r := x.takeWanted(f)
		if g == nil {
			select {
			case <-f.wake:
			case <-x.ctx.Done():
			}
			continue
		}
		got, err := x.fetch(f, g, r)
		_, ownDisk := errors.AsType[*fs.PathError](err)
		switch {
		case err == nil || x.ctx.Err() != nil:
			pause = 0
		case ownDisk:
			x.network.Full(err)
			return
		case fault.Is(err, fault.NotFound):
			x.network.Gone(g.stage, r.Tasks[got], f.holder, err)
			x.settle(f, g, r.Tasks[got], r.Digests[got], false)
			got++
		default:
			if pause = min(max(2*pause, firstPause), lastPause); pause >= patience {
				x.network.Unreachable(g.stage, r.Tasks[got], f.holder, err)
			}
			select {
			case <-time.After(pause):
			case <-x.ctx.Done():
			}
		}
		for i := got; i < len(r.Tasks); i++ {
			x.settle(f, g, r.Tasks[i], r.Digests[i], true)
		}
	}
}

// settle ends a request for one task, which is made again if it is to be retried or
// another output is wanted by now.
func (x *Exchange) settle(f *fetcher, g *gathering, task int, asked lineage.Digest, retry bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if o := &g.outputs[task]; o.asked == f.holder {
		if o.asked = ""; retry || x.stages[g.stage].sources[task].digest != asked {
			x.collect(g, task)
		}
	}
}

// takeWanted takes the first tasks in the queue that are for one gathering, and still wanted.
func (x *Exchange) takeWanted(f *fetcher) (g *gathering, r request) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for ; len(f.queue) > 0 && len(r.Tasks) < tasksPerRequest && (g == nil || f.queue[0].gathering == g); f.queue = f.queue[1:] {
		if w := f.queue[0]; w.gathering.outputs[w.task].asked == f.holder {
			g = w.gathering
			r = request{g.stage, append(r.Tasks, w.task), append(r.Digests, x.stages[g.stage].sources[w.task].digest), g.partitions}
		}
	}
	return g, r
}

func (f *fetcher) hangUp() {
	if f.stream != nil {
		f.stream.Close()
		f.stream = nil
	}
}

// fetch returns how many of the tasks it got.
func (x *Exchange) fetch(f *fetcher, g *gathering, r request) (got int, err error) {
	if f.stream == nil {
		if f.stream, err = x.network.Dial(x.ctx, f.holder); err != nil {
			return 0, err
		}
	}
	defer x.Use(g.stage)()
	store := x.Store(g.stage)
	for err = rpc.Send(f.stream, r); err == nil && got < len(r.Tasks); {
		var pieces []Piece
		if pieces, err = receivePieces(store, f.stream, len(g.partitions)); err == nil {
			x.mu.Lock()
			x.deliver(g, r.Tasks[got], gathered{Output: Output{r.Digests[got], pieces}})
			x.mu.Unlock()
			x.settle(f, g, r.Tasks[got], r.Digests[got], false)
			got++
		}
	}
	if err != nil {
		f.hangUp()
	}
	return got, err
}

func receivePieces(store *Store, stream *rpc.Stream, segments int) ([]Piece, error) {
	sizes, err := rpc.Receive[[]int](stream)
	if err != nil {
		return nil, err
	}
	pieces := make([]Piece, len(sizes))
	for i, size := range sizes {
		if size < segments*kernel.IndexEntry || size > maxPiece {
			return nil, fault.Errorf(fault.Invalid, "a peer offered a piece of %d bytes", size)
		}
		if pieces[i], err = store.receive(stream, size, segments); err != nil {
			return nil, err
		}
	}
	return pieces, nil
}

// Serve answers another worker's requests until it hangs up or ctx ends.
func (x *Exchange) Serve(ctx context.Context, stream *rpc.Stream) error {
	defer context.AfterFunc(ctx, stream.Abort)()
	out := bufio.NewWriterSize(stream, sendBuffer)
	for {
		r, err := rpc.Receive[request](stream)
		if err != nil {
			return err
		}
		if err := x.answer(r, stream, out); err != nil {
			return err
		}
	}
}

func (x *Exchange) answer(r request, stream *rpc.Stream, out *bufio.Writer) error {
	if !x.hasPartitions(r.Stage, r.Partitions) || len(r.Digests) != len(r.Tasks) {
		return fault.Errorf(fault.NotFound, "%v", errNotHere)
	}
	defer x.Use(r.Stage)()
	for i, task := range r.Tasks {
		x.mu.Lock()
		own := x.stages[r.Stage].own[task]
		x.mu.Unlock()
		if own.Digest != r.Digests[i] {
			return fault.Errorf(fault.NotFound, "%v", errNotHere)
		}
		if err := send(stream, out, own.Pieces, r.Partitions); err != nil {
			stream.Abort() // an error message would be taken for a piece's bytes
			return err
		}
	}
	return nil
}

func send(stream *rpc.Stream, out *bufio.Writer, pieces []Piece, partitions []int) error {
	sizes, chosen := make([]int, len(pieces)), make([][]Segment, len(pieces))
	entries := new([2 * kernel.IndexEntry]byte)
	for i := range pieces {
		for _, partition := range partitions {
			segment, err := pieces[i].segment(partition, entries)
			if err != nil {
				return err
			}
			sizes[i], chosen[i] = sizes[i]+kernel.IndexEntry+segment.Size, append(chosen[i], segment)
		}
	}
	if err := rpc.Send(stream, sizes); err != nil {
		return err
	}
	for _, segments := range chosen {
		end, entry := 0, entries[:kernel.IndexEntry]
		for _, segment := range segments {
			end += segment.Size
			kernel.PutIndexEntry(entry, end, segment.sum())
			_, _ = out.Write(entry) // the writer keeps its error for Flush
		}
		for _, segment := range segments {
			if err := segment.writeTo(out); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}
