package worker

import (
	"context"
	"io"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/shuffle"
	"github.com/shoalmr/shoal/jobs/plan"
)

// maxBroadcast bounds what every task holds in memory.
const maxBroadcast = plan.MaxRecord

// awaitInput comes before taking a slot, which making that input may need.
func (a *attempt) awaitInput(ctx context.Context) (err error) {
	for _, stage := range a.stage.Broadcasts {
		digest := a.order.Lineage[stage].Digest
		segments, err := a.job.exchange.Segments(ctx, stage, 0, digest)
		if err != nil {
			return err
		}
		a.task.Broadcasts = append(a.task.Broadcasts, kernel.Broadcast{Digest: digest, Read: func() ([]byte, error) {
			leave, err := a.enter()
			if err != nil {
				return nil, err
			}
			defer leave()
			return readWhole(segments)
		}})
		a.broadcasts = append(a.broadcasts, segments)
	}
	for _, from := range a.stage.From {
		segments, err := a.job.exchange.Segments(ctx, from, a.order.Task, a.order.Lineage[from].Digest)
		if a.partition = append(a.partition, segments...); err != nil {
			return err
		}
	}
	return nil
}

func readWhole(segments []shuffle.Segment) ([]byte, error) {
	size := 0
	for _, segment := range segments {
		size += segment.Size
	}
	if size > maxBroadcast {
		return nil, fault.Errorf(fault.Invalid, "a broadcast of %d MiB is over the limit of %d; use a join in its place", size>>20, maxBroadcast>>20)
	}
	records := make([]byte, 0, size)
	for _, segment := range segments {
		records = records[:len(records)+segment.Size]
		if err := segment.Read(records[len(records)-segment.Size:]); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func (a *attempt) open(e format.Extent) (io.ReadCloser, error) {
	input, err := a.job.Site.Open(a.task.Context, e)
	if err != nil {
		return nil, err
	}
	a.inputs = append(a.inputs, input)
	return input, nil
}
