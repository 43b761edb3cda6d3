package star

import (
	"fmt"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/shoalmr/shoal/jobs/internal/ordered"
)

// keptBytes of a key's values are kept for another look, while a loop goes through them.
const keptBytes = 16 << 20

// values is a key's values. It acts as a list, but reads them only as they are needed, so that
// one pass takes little memory however many there are.
type values struct {
	script  *Script
	stream  stream // nil once all are read
	data    []byte
	ends    []int
	dropped int // how many come before those in data
}

type stream interface {
	Next() bool
	Value() datum
}

var (
	_ starlark.Sequence  = (*values)(nil)
	_ starlark.Sliceable = (*values)(nil)
	_ starlark.HasBinary = (*values)(nil)
	_ starlark.Container = (*values)(nil)
)

func (v *values) reset(s *Script, from stream) *values {
	v.script, v.stream, v.data, v.ends, v.dropped = s, from, v.data[:0], v.ends[:0], 0
	return v
}

func (v *values) add(value datum) {
	v.data = append(v.data, value...)
	v.ends = append(v.ends, len(v.data))
}

// has reads up to the value at an index, and reports whether there is one.
func (v *values) has(i int) bool {
	for i >= v.dropped+len(v.ends) {
		if v.stream == nil || !v.stream.Next() {
			v.stream = nil
			return false
		}
		v.add(v.stream.Value())
	}
	return true
}

func (v *values) Len() int {
	for v.has(v.dropped + len(v.ends)) {
	}
	return v.dropped + len(v.ends)
}

func (v *values) Index(i int) starlark.Value { return v.encoded(i).value() }

func (v *values) encoded(i int) datum {
	if i -= v.dropped; i < 0 {
		v.script.fail("this key has too many values to go through twice; do all in one loop, or keep them with list(values)")
	}
	start := 0
	if i > 0 {
		start = v.ends[i-1]
	}
	return v.data[start:v.ends[i]]
}

func (v *values) Slice(start, end, step int) starlark.Value {
	var elements []starlark.Value
	for i := start; step > 0 && i < end || step < 0 && i > end; i += step {
		elements = append(elements, v.Index(i))
	}
	return starlark.NewList(elements)
}

func (v *values) Has(wanted starlark.Value) (bool, error) {
	for value := range starlark.Elements(v) {
		if same, err := starlark.Equal(value, wanted); same || err != nil {
			return same, err
		}
	}
	return false, nil
}

// Binary joins them with a list.
func (v *values) Binary(op syntax.Token, other starlark.Value, side starlark.Side) (starlark.Value, error) {
	if op != syntax.PLUS {
		return nil, nil
	}
	list := v.Slice(0, v.Len(), 1)
	if side == starlark.Left {
		return starlark.Binary(op, list, other)
	}
	return starlark.Binary(op, other, list)
}

func (v *values) String() string {
	text := v.Slice(v.dropped, v.Len(), 1).String()
	if v.dropped > 0 {
		return "[…, " + text[1:]
	}
	return text
}

func (*values) Type() string                 { return "values" }
func (*values) Freeze()                      {}
func (v *values) Truth() starlark.Bool       { return starlark.Bool(v.has(0)) }
func (*values) Hash() (uint32, error)        { return 0, fmt.Errorf("unhashable type: values") }
func (v *values) Iterate() starlark.Iterator { return &cursor{values: v} }

type cursor struct {
	*values
	next int
}

func (c *cursor) Next(into *starlark.Value) bool {
	if !c.more() {
		return false
	}
	*into, c.next = c.Index(c.next), c.next+1
	return true
}

func (c *cursor) more() bool {
	const endBytes = 8
	if c.stream != nil && c.next == c.dropped+len(c.ends) && len(c.data)+endBytes*len(c.ends) > keptBytes {
		c.data, c.ends, c.dropped = c.data[:0], c.ends[:0], c.next
	}
	return c.has(c.next)
}

// sumInts adds up the next values for as long as they are integers, and cannot overflow.
func (c *cursor) sumInts() (total int64) {
	const safe = 1 << 61
	for ; total < safe && total > -safe && c.more(); c.next++ {
		encoded := c.encoded(c.next)
		if len(encoded) == 0 || encoded[0] != intTag || len(encoded) > 8 {
			break
		}
		n, _ := ordered.Int(encoded[1:])
		total += n
	}
	return total
}

func (*cursor) Done() {}
