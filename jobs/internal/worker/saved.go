package worker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"time"

	"github.com/shoalmr/shoal/dht/wire"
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

// A saved result, in the cache or in blocks, is its header's length and checksum, each
// 32-bit little-endian, the header, and then the pieces.
const savedVersion = 1

type header struct {
	Version int
	Result  lineage.Result
	Sizes   []int
}

func (h held) dump(w io.Writer) error {
	encoded := wire.Encode(header{savedVersion, h.result, h.output.Sizes()})
	if err := binary.Write(w, binary.LittleEndian, [2]uint32{uint32(len(encoded)), kernel.Checksum(encoded)}); err != nil {
		return err
	}
	if _, err := w.Write(encoded); err != nil {
		return err
	}
	return h.output.Dump(w)
}

func readHeader(from io.Reader) (h header, err error) {
	var frame [2]uint32
	var encoded bytes.Buffer
	if err = binary.Read(from, binary.LittleEndian, &frame); err == nil {
		_, err = io.CopyN(&encoded, from, int64(frame[0]))
	}
	if err != nil || kernel.Checksum(encoded.Bytes()) != frame[1] {
		return h, cmp.Or(err, kernel.ErrDamaged)
	}
	if h, err = wire.Decode[header](encoded.Bytes()); err != nil {
		return h, err
	}
	return h, wire.CheckVersion("a saved result", h.Version, savedVersion)
}

// save needs the lock. A job that is larger than the cache keeps its first results,
// as its last would push them out before a second run came to them.
func (j *Job) save(h held) {
	if j.saved += h.result.Sum.ShuffleBytes; j.Keys != nil && j.worker.cache.Limit() > 0 && (j.saved <= j.worker.cache.Limit() || h.result.File != nil) {
		j.unsaved = append(j.unsaved, j.worker.cache.Put(j.Keys[h.result.Stage][h.result.Task], h.result.Sum.ShuffleBytes, h.dump))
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
	for stage, keys := range j.Keys {
		for task, key := range keys {
			var h header
			found := j.worker.cache.Has(key)
			if found && j.Program.Plan.Stages[stage].Writes == plan.Files {
				found = j.worker.cache.Read(ctx, key, func(from io.Reader) (err error) {
					h, err = readHeader(from)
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
		saved, err := readHeader(from)
		if err != nil {
			return err
		}
		builder := shuffle.NewBuilder(j.store, a.stage.Partitions, &b.piece)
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
	input, err := j.Site.Open(ctx, format.Extent{Blocks: file.Manifest.Blocks, Policy: file.Policy})
	if err != nil {
		return h, err
	}
	err = cmp.Or(read(input), input.Close())
	h.result.File = file
	return h, err
}

// storeAsBlocks says nothing if it fails, as the output is no worse off than before.
func (j *Job) storeAsBlocks(h held) {
	output, err := j.Site.CreateTemporary(j.ctx)
	if err != nil {
		return
	}
	err = cmp.Or(h.dump(output), output.Close())
	file, failure := output.Wait()
	if err != nil || failure != nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	h.result.File = file
	if id := (taskID{h.result.Stage, h.result.Task}); j.held[id].output.Digest == h.output.Digest {
		j.held[id] = h
	}
	j.report(coord.Event{Kind: coord.Stored, Stage: h.result.Stage, Task: h.result.Task, Result: &h.result})
}
