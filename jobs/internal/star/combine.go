package star

import (
	"encoding/binary"
	"fmt"
	"iter"

	"go.starlark.net/starlark"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/mr"
)

// So many values, in so many bytes, wait for the combiner. These are fixed, so that values are
// combined alike on every peer.
const heldValues, heldBytes = 1 << 30, 32 << 20

// run is a value that a key has had so many times in a row, as a count's 1 is.
type run struct {
	value  uint32 // where its length and bytes are held
	times  uint32
	before uint32 // the number of the key's previous run, from 1
}

const runBytes = 12

// combiner gathers each key's values, so that the script is called once for many.
type combiner struct {
	script *Script
	fn     starlark.Callable
	table  *kernel.Table[run]
	held   []byte
	last   datum // the value that was held last
	lastAt uint32
	runs   []run // that have ended
	chain  []run
	values values
	args   starlark.Tuple

	out     *mr.Out[datum, datum]
	key     datum
	encoded datum
	current datum
	added   int
	flushed bool
}

func (s *Script) combined(in mr.Data[datum, datum], fn starlark.Callable) mr.Data[datum, datum] {
	c := &combiner{script: s, fn: fn, args: make(starlark.Tuple, 2)}
	return mr.MapTask(in, func(pairs iter.Seq2[datum, datum], out *mr.Out[datum, datum]) error {
		if s.running.Combined = true; s.running.Uncombined {
			pairs(func(key, value datum) bool { out.Emit(key, value); return true })
			return nil
		}
		table := c.start(out)
		pairs(func(key, value datum) bool {
			if c.last == nil || string(value) != string(c.last) {
				c.lastAt, c.held = uint32(len(c.held)), append(binary.AppendUvarint(c.held, uint64(len(value))), value...)
				c.last = c.held[len(c.held)-len(value):]
			}
			if table.Add(key, run{value: c.lastAt, times: 1}); len(c.held)+runBytes*len(c.runs) >= heldBytes || c.added == heldValues {
				table.Flush()
			}
			if c.added++; c.flushed {
				c.forget()
			}
			return true
		})
		table.Flush()
		c.table = table
		return nil
	}).Called("combine")
}

// start takes the table, which only a task that ends well gives back.
func (c *combiner) start(out *mr.Out[datum, datum]) (table *kernel.Table[run]) {
	if table, c.table = c.table, nil; table == nil {
		table = kernel.NewTable(func(earlier, later run) run {
			if earlier.value == later.value {
				earlier.times++
				return earlier
			}
			c.runs = append(c.runs, earlier)
			later.before = uint32(len(c.runs))
			return later
		})
		emit := c.emit
		table.Into(func(key []byte, _ uint64, last run) { c.combine(key, last, emit) })
	}
	c.out = out
	c.forget()
	return table
}

func (c *combiner) forget() {
	c.held, c.last, c.runs, c.added, c.flushed = c.held[:0], nil, c.runs[:0], 0, false
}

func (c *combiner) valueOf(r run) datum {
	size, n := binary.Uvarint(c.held[r.value:])
	return c.held[int(r.value)+n:][:size]
}

func (c *combiner) combine(key datum, last run, emit func(key, value starlark.Value) error) {
	if c.flushed = true; last.times == 1 && last.before == 0 {
		c.out.Emit(key, c.valueOf(last))
		return
	}
	for c.key, c.chain = key, append(c.chain[:0], last); last.before != 0; c.chain = append(c.chain, last) {
		last = c.runs[last.before-1]
	}
	c.values.reset(c.script, c)
	s := c.script
	task, outer := s.task, s.emit // a full table is flushed within a map's emit
	c.args[0], c.args[1] = key.value(), &c.values
	if err := s.call("combine", c.fn, c.args, &c.out.Task, emit); err != nil {
		fault := err.(*kernel.Fault) //nolint:errorlint // call returns it bare
		fault.Message = fmt.Sprintf("in combine, for the key %s: %s", kernel.Quote(key.text()), fault.Message)
		s.plan.Fail(fault)
	}
	s.task, s.emit = task, outer
}

// Next and Value give the key's values, from the end of the chain.
func (c *combiner) Next() bool {
	if len(c.chain) == 0 {
		return false
	}
	earliest := &c.chain[len(c.chain)-1]
	if c.current, earliest.times = c.valueOf(*earliest), earliest.times-1; earliest.times == 0 {
		c.chain = c.chain[:len(c.chain)-1]
	}
	return true
}

func (c *combiner) Value() datum { return c.current }

func (c *combiner) emit(key, value starlark.Value) (err error) {
	if c.encoded, err = appendKey(c.encoded[:0], key); err != nil {
		return err
	} else if string(c.encoded) != string(c.key) {
		return fmt.Errorf("a combiner must keep its key, and this one emits %s; change keys in map or reduce", kernel.Quote(c.encoded.text()))
	}
	if c.encoded, err = appendValue(c.encoded[:0], value, 0); err == nil {
		c.out.Emit(c.key, c.encoded)
	}
	return err
}
