package mr

import (
	"sync"

	"github.com/shoalmr/shoal/jobs/plan"
)

// writeBytes of output are gathered for each write.
const writeBytes = 256 << 10

var writeBuffers = sync.Pool{New: func() any { return new([writeBytes + 1<<12]byte) }}

// Write makes the pairs the job's output, one to a line as key, tab, value. A
// None value prints as nothing, without the tab.
//
// Pairs that were never shuffled stay in the order of the input: in a part for
// each split, or in as many parts as the job was given reducers.
func (in Data[K, V]) Write() {
	if in.stage.Reads == plan.Splits && in.plan.graph.Shape.Reducers != 0 {
		gather(in).Write()
		return
	}
	appendLine, stage := lineFormat(in), in.stage
	stage.Writes = plan.Files
	in.plan.add(stage, func(t *task) error {
		buffer := writeBuffers.Get().(*[writeBytes + 1<<12]byte)
		defer writeBuffers.Put(buffer)
		text, lines := buffer[:0], int64(0)
		flush := func() {
			if t.err == nil {
				_, t.err = t.File.Write(text)
			}
			text = buffer[:0]
		}
		in.feed(t, func(key K, value V) {
			if text, lines = append(appendLine(text, key, value), '\n'), lines+1; len(text) >= writeBytes {
				flush()
			}
		})
		flush()
		t.count(outputCounter, lines)
		return t.err
	})
}

func lineFormat[K, V any](in Data[K, V]) func(dst []byte, key K, value V) []byte {
	c := pairCodecFor(in)
	if _, keyOnly := any(c.value).(codec[None]); keyOnly {
		return func(dst []byte, key K, _ V) []byte { return c.key.appendText(dst, key) }
	}
	return func(dst []byte, key K, value V) []byte {
		return c.value.appendText(append(c.key.appendText(dst, key), '\t'), value)
	}
}

// gather moves lines into the wanted number of parts. They all have the same,
// empty key, so the stable sort leaves them in order.
func gather[K, V any](in Data[K, V]) Data[[]byte, None] {
	appendLine, parts := lineFormat(in), in.plan.graph.Shape.Reducers
	in.stage.Positional = true
	stage := in.plan.shuffle(in.stage, parts, func(t *task) {
		var line []byte
		part := share(int64(t.Index), int64(in.stage.Tasks), parts)
		in.feed(t, func(key K, value V) {
			line = appendLine(line[:0], key, value)
			t.Shuffle.Add(part, nil, line)
		})
	})
	return Data[[]byte, None]{in.plan, stage, func(t *task, emit func([]byte, None)) {
		for input := t.sorted(); input.next(); {
			emit(input.Value, None{})
		}
	}}
}
