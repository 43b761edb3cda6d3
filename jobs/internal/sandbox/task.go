package sandbox

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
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

// maxFiles keeps a task's result within a message.
const maxFiles = 100_000

// maxGiven is how much output may come of one batch, and so in the end of one record, before
// a loop has filled the disk. Each frame counts as frameCost more.
const maxGiven, frameCost = 2 << 30, 64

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
	given, files := 0, 0
	p.exhausted, p.answered = false, false
	for pace := (kernel.Pace{Careful: t.Careful}); err == nil; {
		kind, payload, lost := p.conn.Receive()
		if errors.Is(lost, protocol.ErrFrameSize) {
			return nil, errGarbled
		} else if p.died = lost != nil; p.died {
			return nil, lost
		}
		p.answered = kind == protocol.Done || kind == protocol.Failed
		if given += len(payload) + frameCost; kind == protocol.More && !p.exhausted {
			given = 0
		}
		switch {
		case given > maxGiven:
			return nil, &kernel.Fault{Message: fmt.Sprintf("the job has given over %d GiB without taking more input; look for an endless loop", maxGiven>>30)}
		case kind == protocol.Done:
			return payload, nil
		case kind == protocol.Failed:
			return nil, decodeFault(payload)
		case kind == protocol.Hello && !p.greeted.Swap(true):
			protocol.SendJSON(p.conn, protocol.Compile, protocol.Job{Version: plan.Version, Code: p.program.code, Shape: p.program.shape})
			t.Watch.Answer()
		case kind == protocol.More && p.exhausted: // and so it is no sign of life
			err = p.sendEnd(nil)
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
			if files++; files > maxFiles {
				return nil, &kernel.Fault{Message: fmt.Sprintf("a task may write up to %d files; look for an endless loop, or use --records-per-task to have more tasks", maxFiles)}
			}
			err = t.Output.Create(string(payload))
		case kind == protocol.Broadcast:
			err = p.sendBroadcast(t, string(payload))
		case kind == protocol.Key:
			var key kernel.Key
			if err = decode(payload, &key); err == nil {
				t.Watch.EnterKey(*key.Brief())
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
	return fault.Brief()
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

func (p *process) sendEnd(err error) error {
	p.exhausted = true
	p.conn.Send(protocol.End, nil)
	return err
}

func (p *process) sendBatch(t *kernel.Task) error {
	batch, err := t.Input.Next()
	if err == io.EOF { //nolint:errorlint // only a bare EOF is an end
		return p.sendEnd(nil)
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
		return p.sendEnd(sorted.Err())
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
