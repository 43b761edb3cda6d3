package worker

import (
	"bytes"
	"context"
	"time"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/rehearse"
)

// maxEvidence bounds the values of a key, and the broadcasts, that are kept for a debugger.
const maxEvidence = 16 << 20

// evidenceTime bounds how long keeping it holds up the news of a failure.
const evidenceTime = 30 * time.Second

// keepEvidence stores the record or the key that the job's code failed at. A failure
// to do so leaves the job's own to be told.
func (a *attempt) keepEvidence(fault *kernel.Fault) {
	graph := a.job.Program.Plan
	failed := &rehearse.Case{Code: graph.Code, Shape: graph.Shape, Only: &rehearse.Task{Stage: a.order.Stage, Index: a.order.Task}}
	room := maxEvidence
	for _, segments := range a.broadcasts {
		records, err := readWhole(segments)
		if failed.Only.Broadcasts, room = append(failed.Only.Broadcasts, records), room-len(records); err != nil || room < 0 {
			return
		}
	}
	zone := ""
	if fault.Record != nil {
		failed.Splits, zone = []kernel.Batches{{*fault.Record}}, a.split[0].Policy.Zone
	} else {
		failed.Only.Sorted = a.recordsOf(fault.Key)
	}
	ctx, stop := context.WithTimeout(a.job.ctx, evidenceTime)
	defer stop()
	a.evidence = a.job.Site.KeepEvidence(ctx, failed, zone)
}

func (a *attempt) recordsOf(wanted *kernel.Key) (found []byte) {
	var records []byte
	for _, segment := range a.partition {
		records = append(records[:0], make([]byte, segment.Size)...)
		if segment.Read(records) != nil {
			break
		}
		for key, value, rest, ok := kernel.NextRecord(records); ok && len(found) < maxEvidence; key, value, rest, ok = kernel.NextRecord(rest) {
			if bytes.HasPrefix(key, wanted.Bytes) && (!wanted.Whole || len(key) == len(wanted.Bytes)) {
				found = kernel.AppendRecord(found, key, value)
			}
		}
	}
	return found
}
