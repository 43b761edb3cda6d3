package star

import (
	"encoding/binary"
	"fmt"
	"iter"
	"slices"

	"go.starlark.net/starlark"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/mr"
)

// heldBytes of values wait for the combiner. It is fixed, so that they are combined alike on every peer.
const heldBytes = 32 << 20

// link is where a value is held. There it follows the link to its key's previous value, and its length.
type link uint32

const linkBytes, noLink = 4, ^link(0)

// combiner gathers each key's values, so that the script is called once for many.
type combiner struct {
	script *Script
	fn     starlark.Callable
	table  *kernel.Table[link]
	held   []byte
	chain  []datum
	values values
	args   starlark.Tuple

	out     *mr.Out[datum, datum]
	key     datum
	encoded datum
	flushed bool
}

func (s *Script) combined(in mr.Data[datum, datum], fn starlark.Callable) mr.Data[datum, datum] {
	c := &combiner{script: s, fn: fn, args: make(starlark.Tuple, 2)}
	return mr.MapTask(in, func(pairs iter.Seq2[datum, datum], out *mr.Out[datum, datum]) error {
		if s.running.Uncombined {
			pairs(func(key, value datum) bool { out.Emit(key, value); return true })
			return nil
		}
		table := c.start(out)
		pairs(func(key, value datum) bool {
			at := link(len(c.held))
			c.held = append(binary.AppendUvarint(binary.LittleEndian.AppendUint32(c.held, uint32(noLink)), uint64(len(value))), value...)
			if table.Add(key, at); len(c.held) >= heldBytes {
				table.Flush()
			}
			if c.flushed {
				c.held, c.flushed = c.held[:0], false
			}
			return true
		})
		table.Flush()
		c.table = table
		return nil
	}).Called("combine")
}

// start takes the table, which only a task that ends well gives back.
func (c *combiner) start(out *mr.Out[datum, datum]) (table *kernel.Table[link]) {
	if table, c.table = c.table, nil; table == nil {
		table = kernel.NewTable(func(earlier, later link) link {
			binary.LittleEndian.PutUint32(c.held[later:], uint32(earlier))
			return later
		})
		emit := c.emit
		table.Into(func(key []byte, _ uint64, last link) { c.combine(key, last, emit) })
	}
	c.out, c.held, c.flushed = out, c.held[:0], false
	return table
}

func (c *combiner) combine(key datum, last link, emit func(key, value starlark.Value) error) {
	c.key, c.chain, c.flushed = key, c.chain[:0], true
	for at := last; at != noLink; at = link(binary.LittleEndian.Uint32(c.held[at:])) {
		size, n := binary.Uvarint(c.held[at+linkBytes:])
		c.chain = append(c.chain, c.held[int(at)+linkBytes+n:][:size])
	}
	if len(c.chain) == 1 {
		c.out.Emit(key, c.chain[0])
		return
	}
	c.values.reset(c.script, nil)
	for _, value := range slices.Backward(c.chain) {
		c.values.add(value)
	}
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
