package shuffle

import (
	"bufio"
	"context"
	"errors"
	"io/fs"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/rpc"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

// On a shuffle stream, a request is answered for each of its tasks in turn:
// the sizes of its pieces, and then their bytes, cut down to the
// partitions asked for.
type request struct {
	Stage      int
	Tasks      []int
	Partitions []int
}

const (
	tasksPerRequest = 1024
	sendBuffer      = 256 << 10
	// maxPiece allows for a full piece and one more record of the largest size.
	maxPiece = 3 * kernel.MaxRecord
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
	for {
		g, tasks := x.takeWanted(f)
		if g == nil {
			select {
			case <-f.wake:
				continue
			case <-x.ctx.Done():
				return
			}
		}
		// An idle stream may have broken for a reason that has passed.
		reused := f.stream != nil
		tasks, err := x.fetch(f, g, tasks)
		if err != nil && reused {
			tasks, err = x.fetch(f, g, tasks)
		}
		if x.ctx.Err() != nil {
			return
		}
		if _, ownDisk := errors.AsType[*fs.PathError](err); ownDisk {
			x.network.Full(err)
			return
		}
		for _, task := range tasks {
			x.network.Unreachable(g.stage, task, f.holder, err)
		}
	}
}

// takeWanted takes the first tasks in the queue that are for one gathering.
func (x *Exchange) takeWanted(f *fetcher) (g *gathering, tasks []int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for len(f.queue) > 0 && len(tasks) < tasksPerRequest && (g == nil || f.queue[0].gathering == g) {
		g, tasks, f.queue = f.queue[0].gathering, append(tasks, f.queue[0].task), f.queue[1:]
	}
	return g, tasks
}

func (f *fetcher) hangUp() {
	if f.stream != nil {
		f.stream.Close()
		f.stream = nil
	}
}

// fetch returns the tasks that it did not get.
func (x *Exchange) fetch(f *fetcher, g *gathering, tasks []int) (_ []int, err error) {
	if f.stream == nil {
		if f.stream, err = x.network.Dial(x.ctx, f.holder); err != nil {
			return tasks, err
		}
	}
	err = rpc.Send(f.stream, request{Stage: g.stage, Tasks: tasks, Partitions: g.partitions})
	for err == nil && len(tasks) > 0 {
		var pieces []Piece
		if pieces, err = x.receivePieces(f.stream, len(g.partitions)); err == nil {
			x.mu.Lock()
			g.deliver(tasks[0], output{pieces: pieces})
			x.mu.Unlock()
			tasks = tasks[1:]
		}
	}
	if err != nil {
		f.hangUp()
	}
	return tasks, err
}

func (x *Exchange) receivePieces(stream *rpc.Stream, segments int) ([]Piece, error) {
	sizes, err := rpc.Receive[[]int](stream)
	if err != nil {
		return nil, err
	}
	pieces := make([]Piece, len(sizes))
	for i, size := range sizes {
		if size < segments*kernel.IndexEntry || size > maxPiece {
			return nil, fault.Errorf(fault.Invalid, "a peer offered a piece of %d bytes", size)
		}
		if pieces[i], err = x.store.receive(stream, size, segments); err != nil {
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
		for _, task := range r.Tasks {
			x.mu.Lock()
			pieces, ok := []Piece(nil), x.hasPartitions(r.Stage, r.Partitions)
			if ok {
				pieces, ok = x.stages[r.Stage].own[task]
			}
			x.mu.Unlock()
			if !ok {
				return fault.Errorf(fault.NotFound, "the output of task %d of stage %d is not here", task, r.Stage)
			}
			if err := send(stream, out, pieces, r.Partitions); err != nil {
				stream.Abort() // an error message would be taken for a piece's bytes
				return err
			}
		}
	}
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
