package sandbox

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/protocol"
	"github.com/shoalmr/shoal/jobs/plan"
)

func (p *process) run(t *kernel.Task) error {
	protocol.SendJSON(p.conn, protocol.Run, t.Order)
	if err := converse(t.Context, p, t, &t.Report); err != nil {
		return err
	}
	if kernel.CheckCounters(t.Counters) != nil || slices.Contains(t.Steps, nil) {
		p.kill()
		return errGarbled
	}
	return nil
}

// serve does what the job asks, trusting none of it, and returns its answer.
func (p *process) serve(t *kernel.Task) (answer []byte, err error) {
	var stage plan.Stage
	if stages := p.compiled.Plan.Stages; t.Stage < len(stages) {
		stage = stages[t.Stage]
	}
	for pace := (kernel.Pace{Careful: t.Careful}); err == nil; {
		kind, payload, lost := p.conn.Receive()
		if errors.Is(lost, protocol.ErrFrameSize) {
			return nil, errGarbled
		} else if p.died = lost != nil; p.died {
			return nil, lost
		}
		switch {
		case kind == protocol.Done:
			return payload, nil
		case kind == protocol.Failed:
			return nil, decodeFault(payload)
		case kind == protocol.Hello:
			p.greeted.Store(true)
			t.Watch.Answer()
		case kind == protocol.SideFile:
			err = p.sendFile(t, string(payload))
		case kind == protocol.More && stage.Reads == plan.Partition:
			err = p.sendSorted(t, min(pace.Limit(), protocol.FrameBytes))
		case kind == protocol.More && stage.Reads != 0:
			err = p.sendBatch(t)
		case kind == protocol.Pairs && stage.Writes == plan.Shuffle:
			err = addPairs(t.Shuffle, stage.Partitions, payload)
		case kind == protocol.Bytes && stage.Writes == plan.Files:
			_, err = t.Output.Write(payload)
		case kind == protocol.Create && stage.Naming && plan.CheckName(string(payload)) == nil:
			err = t.Output.Create(string(payload))
		case kind == protocol.Broadcast:
			err = p.sendBroadcast(t, string(payload))
		case kind == protocol.Key:
			var key kernel.Key
			if err = decode(payload, &key); err == nil {
				t.Watch.EnterKey(key)
			}
		default:
			err = errGarbled
		}
	}
	return nil, err
}

func decodeFault(payload []byte) error {
	fault := new(kernel.Fault)
	if err := decode(payload, fault); err != nil {
		return err
	}
	fault.Message, fault.Where, fault.Trace = shortened(fault.Message), shortened(fault.Where), ""
	return fault
}

func shortened(text string) string {
	if len(text) > maxMessage {
		return text[:maxMessage] + "…"
	}
	return text
}

func (p *process) sendFile(t *kernel.Task, name string) error {
	content, err := ReadFile(t.Context, p.program.code, p.program.locate, name)
	p.conn.Send(protocol.Data, content)
	return err
}

// ReadFile returns a side file, in the form that a job has asked for it.
func ReadFile(ctx context.Context, code plan.Code, locate Locate, asked string) ([]byte, error) {
	name, text := strings.CutPrefix(asked, protocol.TextPrefix)
	hash := code.Files[name]
	if asked == protocol.ScriptFile {
		hash, text = code.Builds[plan.Script], true
	}
	if hash == "" {
		return nil, errGarbled
	}
	path, err := locate(ctx, hash)
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(path)
	if err != nil || !text {
		return content, err
	}
	return format.PlainText(content)
}

func (p *process) sendBroadcast(t *kernel.Task, number string) error {
	i, err := strconv.Atoi(number)
	if err != nil || i < 0 || i >= len(t.Broadcasts) {
		return errGarbled
	}
	records, err := t.Broadcasts[i].Read()
	p.conn.Send(protocol.Data, records)
	return err
}

func (p *process) sendBatch(t *kernel.Task) error {
	batch, err := t.Input.Next()
	if err == io.EOF { //nolint:errorlint // only a bare EOF is an end
		p.conn.Send(protocol.End, nil)
		return nil
	} else if err != nil {
		return err
	}
	if batch.Source != p.source {
		p.source = batch.Source
		protocol.SendJSON(p.conn, protocol.Source, batch.Source)
	}
	p.conn.SendBatch(batch)
	return nil
}

func (p *process) sendSorted(t *kernel.Task, limit int) error {
	frame, sorted := p.frame[:0], t.Sorted
	for len(frame) <= limit && sorted.Next() {
		frame = kernel.AppendRecord(frame, sorted.Key, sorted.Value)
	}
	if len(frame) == 0 {
		p.conn.Send(protocol.End, nil)
		return sorted.Err()
	}
	t.Watch.Answer()
	if p.conn.Send(protocol.Data, frame); cap(frame) <= 4*protocol.FrameBytes {
		p.frame = frame
	}
	return nil
}

func addPairs(shuffle kernel.Shuffle, partitions int, pairs []byte) error {
	for len(pairs) > 0 {
		partition, n := binary.Uvarint(pairs)
		key, value, rest, ok := kernel.NextRecord(pairs[max(n, 0):])
		if n <= 0 || !ok || partition >= uint64(partitions) {
			return errGarbled
		}
		shuffle.Add(int(partition), key, value)
		pairs = rest
	}
	return shuffle.Err()
}
