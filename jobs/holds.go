package jobs

import (
	"cmp"
	"context"
	"encoding/hex"
	"io"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/wire"
)

// lingerTime is how long a job's blocks are kept after its end, if they may still be wanted.
const lingerTime = 24 * time.Hour

// submitTime is how long the holds of a job that is not on record are left alone. Ending them
// bars the job from a peer for good, and its submitter may be trying another coordinator.
const submitTime = 2 * time.Minute

// A mark follows a job's ID in that of its holds.
const holdMark, evidenceMark = "/job/holds", "/job/fault"

// holdOf returns the write, never committed, that holds a job's input, record, code and
// temporary blocks, and its parts until they are named.
func holdOf(id string) block.WriteID { return markedHold(id, holdMark) }

func markedHold(id, mark string) block.WriteID {
	raw, _ := hex.DecodeString(id) // it has been checked
	return block.WriteID(append(raw, mark...))
}

// lease answers for a job's holds from the ledger, so that they outlast any coordinator.
func (s *Service) lease(hold block.WriteID) (_ blocks.Lease, known bool) {
	mark := string(hold[idBytes:])
	if mark != holdMark && mark != evidenceMark {
		return blocks.Lease{}, false
	}
	id := hex.EncodeToString(hold[:idBytes])
	job, found := s.summaryOf(id)
	switch {
	case !found:
		return blocks.Lease{Going: true, Linger: submitTime}, s.runOf(id) != nil || s.shareOf(id) != nil
	case job.lingers() || mark == evidenceMark && job.Evidence != nil:
		return blocks.Lease{Linger: lingerTime}, true
	}
	return blocks.Lease{Going: job.Status.State == Running}, true
}

// holdLateInput holds the blocks that had no live holder, as peers come back.
func (r *run) holdLateInput(ctx context.Context, input []blocks.Placed, holders [][]peer.ID) {
	for changed := r.service.node.Changed(); ; {
		var unheld []blocks.Placed
		for i, ids := range holders {
			if len(ids) == 0 {
				unheld = append(unheld, input[i])
			}
		}
		if input = unheld; len(input) == 0 {
			return
		}
		select {
		case <-changed:
		case <-time.After(maxWait):
		case <-ctx.Done():
			return
		}
		changed = r.service.node.Changed()
		holders, _ = r.service.files.Hold(ctx, holdOf(r.id), input) // it fails only when ctx ends
	}
}

// keep stores a value in blocks that last as long as a job.
func keep[T any](ctx context.Context, site clusterSite, v T) (*names.File, error) {
	return site.Keep(ctx, func(w io.Writer) error {
		_, err := w.Write(wire.Encode(v))
		return err
	})
}

// kept reads what keep stored.
func kept[T any](ctx context.Context, files *blocks.Service, file *names.File) (v T, err error) {
	reader := files.Read(ctx, blocks.AppendFile(nil, file), 0)
	data, err := io.ReadAll(reader)
	if err = cmp.Or(err, reader.Close()); err != nil {
		return v, err
	}
	return wire.Decode[T](data)
}
