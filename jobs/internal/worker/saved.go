package worker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"slices"
	"time"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/wire"
	"github.com/shoalmr/shoal/jobs/internal/cache"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/internal/shuffle"
	"github.com/shoalmr/shoal/jobs/plan"
)

// A short job's results are written to the cache when it has ended, so that it does
// not wait for them. Once a job has run for saveAfter, they are written as they come,
// so that a power cut does not cost them.
const saveAfter = 10 * time.Second

// Each output that is on its way into blocks has a block's buffer, so few are at once.
const storesAtOnce, storeAgain = 2, 30 * time.Second

// A saved result, in the cache or in blocks, is a framed header and then the pieces. A frame is
// the version, the length and the checksum, each 32-bit little-endian, and then CBOR.
const savedVersion = 1

type header struct {
	Result lineage.Result
	Sizes  []int
}

func (h held) dump(w io.Writer) error {
	if err := writeFramed(w, header{h.result, h.output.Sizes()}); err != nil {
		return err
	}
	return h.output.Dump(w)
}

func writeFramed[T any](w io.Writer, v T) error {
	encoded := wire.Encode(v)
	err := binary.Write(w, binary.LittleEndian, [3]uint32{savedVersion, uint32(len(encoded)), kernel.Checksum(encoded)})
	if err == nil {
		_, err = w.Write(encoded)
	}
	return err
}

func readFramed[T any](from io.Reader) (v T, err error) {
	var frame [3]uint32
	var encoded bytes.Buffer
	if err = cmp.Or(binary.Read(from, binary.LittleEndian, &frame), wire.CheckVersion("a saved result", int(frame[0]), savedVersion)); err == nil {
		_, err = io.CopyN(&encoded, from, int64(frame[1]))
	}
	if err != nil || kernel.Checksum(encoded.Bytes()) != frame[2] {
		return v, cmp.Or(err, kernel.ErrDamaged)
	}
	return wire.Decode[T](encoded.Bytes())
}

// fitsCache needs the lock. A job that is larger than the cache keeps its first results,
// as its last would push them out before a second run came to them.
func (j *Job) fitsCache(size int64) bool {
	size = cache.Cost(size)
	if j.Keys == nil || j.saved+size > j.worker.cache.Limit() {
		return false
	}
	j.saved += size
	return true
}

// save needs the lock. Parts are always kept, as they spare a second run all the rest.
func (j *Job) save(h held) {
	if j.Foreign || slices.ContainsFunc(h.result.Lineage, func(s lineage.Sum) bool { return s.Foreign > 0 }) {
		return // it would pass for the work of one release
	}
	if size := h.result.Sum.ShuffleBytes; j.fitsCache(size) || h.result.File != nil && j.Keys != nil {
		release, write := j.exchange.Use(h.result.Stage), j.worker.cache.Put(j.Keys[h.result.Stage][h.result.Task], size, h.dump)
		j.unsaved = append(j.unsaved, func(ctx context.Context) {
			write(ctx)
			release()
		})
	}
}

func (j *Job) flush(ctx context.Context) {
	j.mu.Lock()
	unsaved := j.unsaved
	j.unsaved = nil
	j.mu.Unlock()
	for _, write := range unsaved {
		write(ctx)
	}
}

// cached lists the job's tasks whose results are in the cache, with the results of parts.
func (j *Job) cached(ctx context.Context) (results []lineage.Result) {
	if j.Foreign {
		return nil // they are of this release, and would pass for the job's
	}
	for stage, keys := range j.Keys {
		for task, key := range keys {
			var h header
			found := j.worker.cache.Has(key)
			if found && j.Program.Plan.Stages[stage].Writes == plan.Files {
				found = j.worker.cache.Read(ctx, key, func(from io.Reader) (err error) {
					h, err = readFramed[header](from)
					return err
				}) == nil
			}
			if h.Result.Stage, h.Result.Task, h.Result.Cached = stage, task, true; found {
				results = append(results, h.Result)
			}
		}
	}
	return results
}

// load gets a task's result from the cache or from blocks.
func (a *attempt) load(ctx context.Context) (h held, err error) {
	j := a.job
	b, leave, err := j.worker.takeSlot(ctx, j.share)
	if err != nil {
		return h, err
	}
	defer leave(true)
	read := func(from io.Reader) error {
		saved, err := readFramed[header](from)
		if err != nil {
			return err
		}
		builder := shuffle.NewBuilder(j.exchange.Store(a.order.Stage), a.stage.Partitions, &b.piece)
		if err := builder.Load(from, saved.Sizes); err != nil {
			return err
		}
		if h = (held{saved.Result, builder.Output()}); h.output.Digest != h.result.Sum.Digest {
			return kernel.ErrDamaged
		}
		return nil
	}
	if a.order.Kind == coord.Recall {
		err = j.worker.cache.Read(ctx, j.Keys[a.order.Stage][a.order.Task], read)
		h.result.Cached = true
		return h, err
	}
	file := a.order.Result.File
	input, err := j.Site.Open(ctx, format.Extent{Size: file.Manifest.Size(), Blocks: file.Manifest.Blocks, Policy: file.Policy})
	if err != nil {
		return h, err
	}
	err = cmp.Or(read(input), input.Close())
	h.result.File = file
	return h, err
}

// storeAsBlocks tries for as long as the output is wanted.
func (j *Job) storeAsBlocks(h held) {
	id := taskID{h.result.Stage, h.result.Task}
	for wanted := true; wanted; {
		file, err := j.upload(h)
		j.mu.Lock()
		if wanted = j.held[id].output.Digest == h.output.Digest; err == nil && wanted {
			h.result.File = file
			j.held[id], wanted = h, false
			j.report(coord.Event{Kind: coord.Stored, Stage: id.stage, Task: id.task, Result: &h.result})
		}
		j.mu.Unlock()
		if wanted {
			select {
			case <-time.After(storeAgain):
			case <-j.ctx.Done():
				return
			}
		}
	}
}

func (j *Job) upload(h held) (*names.File, error) {
	if err := j.worker.storing.Acquire(j.ctx, 1); err != nil {
		return nil, err
	}
	defer j.worker.storing.Release(1)
	return j.Site.Keep(j.ctx, h.dump)
}
