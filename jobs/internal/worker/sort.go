package worker

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/internal/shuffle"
)

// After a small change of the input, sorting is most of what is left to do. So the order
// of a partition's records is cached too, unless it is too small for that to pay.
const leastOrdered, leastOrderedSegment = 256 << 10, 1 << 10

// An order is saved again once more than one part in staleOrder has changed.
const staleOrder = 16

// orderHeader comes before the order of a partition's records.
type orderHeader struct {
	Segments []segmentName
	Size     int
	Checksum uint32
}

type segmentName struct {
	_      struct{} `cbor:",toarray"`
	Source lineage.Digest
	Size   int
}

func (a *attempt) startSort(b *buffers, size int64) *kernel.Sorter {
	b.sorter.Start(a.task.Context, size, func() (kernel.Spill, error) { return shuffle.NewScratchFile(a.job.worker.dir) })
	return b.sorter
}

func (a *attempt) sort(ctx context.Context, b *buffers) (records *kernel.Records, err error) {
	j, size, names := a.job, 0, make([]segmentName, len(a.partition))
	for i, segment := range a.partition {
		size, names[i] = size+segment.Size, segmentName{Source: segment.Source, Size: segment.Size}
	}
	if a.startSort(b, int64(size)); !slices.ContainsFunc(a.stage.From, func(from int) bool { return !j.Program.Plan.Stages[from].Presorted }) {
		return a.merge(ctx, b.sorter)
	}
	for _, segment := range a.partition {
		if err := cmp.Or(ctx.Err(), b.sorter.Add(segment.Size, segment.Read)); err != nil {
			return nil, err
		}
	}
	if j.Keys == nil || j.Program.Plan.Stages[a.stage.From[0]].Positional || size < max(leastOrdered, len(names)*leastOrderedSegment) {
		return b.sorter.Sorted()
	}
	key := j.Series.Of(a.order.Stage, a.order.Task, a.stage.Tasks)
	shared := a.recallOrder(ctx, key, names, b)
	if shared != nil {
		records, err = b.sorter.SortedAgain(b.piece, shared)
	} else {
		records, err = b.sorter.Sorted()
	}
	changed := size
	for _, stretch := range shared {
		changed -= stretch.Size
	}
	if err == nil && changed > size/staleOrder {
		a.saveOrder(ctx, key, names, b)
	}
	return records, err
}

// merge reads the segments that are in memory where they lie.
func (a *attempt) merge(ctx context.Context, sorter *kernel.Sorter) (*kernel.Records, error) {
	for _, segment := range a.partition {
		records, err := segment.View()
		if records == nil {
			err = sorter.LoadSorted(segment.Size, segment.Read)
		} else {
			sorter.AddSorted(records)
		}
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return nil, err
		}
	}
	return sorter.Sorted()
}

// recallOrder reads an earlier order into the buffers' piece, and returns the stretches
// that it shares with these segments, unless they are too few.
func (a *attempt) recallOrder(ctx context.Context, key lineage.Key, now []segmentName, b *buffers) (shared []kernel.Shared) {
	if a.job.worker.cache.Read(ctx, key, func(from io.Reader) error {
		h, err := readFramed[orderHeader](from)
		if shared = sharedStretches(h.Segments, now); err != nil || shared == nil {
			return err
		}
		order := bytes.NewBuffer(b.piece[:0])
		_, err = io.CopyN(order, from, int64(h.Size))
		if b.piece = order.Bytes(); err == nil && kernel.Checksum(b.piece) != h.Checksum {
			err = kernel.ErrDamaged
		}
		return err
	}) != nil {
		return nil
	}
	return shared
}

// sharedStretches matches segments in order, so that equal keys keep theirs. It returns nil
// unless three quarters of the bytes match.
func sharedStretches(was, now []segmentName) (shared []kernel.Shared) {
	offsets, at := map[segmentName][]int{}, 0
	for _, name := range was {
		offsets[name], at = append(offsets[name], at), at+name.Size
	}
	matched, passed, at := 0, 0, 0
	for _, name := range now {
		for len(offsets[name]) > 0 && offsets[name][0] < passed {
			offsets[name] = offsets[name][1:]
		}
		if found := offsets[name]; len(found) > 0 {
			if last := len(shared) - 1; last >= 0 && found[0] == passed && shared[last].Now+shared[last].Size == at {
				shared[last].Size += name.Size
			} else {
				shared = append(shared, kernel.Shared{Was: found[0], Now: at, Size: name.Size})
			}
			matched, passed = matched+name.Size, found[0]+name.Size
		}
		at += name.Size
	}
	if 4*matched < 3*at {
		return nil
	}
	return shared
}

func (a *attempt) saveOrder(ctx context.Context, key lineage.Key, names []segmentName, b *buffers) {
	var whole bool
	if b.piece, whole = b.sorter.AppendOrder(b.piece[:0]); !whole {
		return
	}
	a.job.mu.Lock()
	fits := a.job.fitsCache(int64(len(b.piece)))
	a.job.mu.Unlock()
	if fits {
		a.job.worker.cache.Put(key, int64(len(b.piece)), func(w io.Writer) error {
			err := writeFramed(w, orderHeader{names, len(b.piece), kernel.Checksum(b.piece)})
			if err == nil {
				_, err = w.Write(b.piece)
			}
			return err
		})(ctx)
	}
}
