package star

import (
	"errors"
	"fmt"
	"strings"

	"go.starlark.net/starlark"

	"github.com/shoalmr/shoal/jobs/mr"
)

// keptBytes of a key's values are kept for another look, while a loop goes through them.
const keptBytes = 16 << 20

// values is a key's values. It acts as a list, but reads them only as they are needed, so that
// one pass takes little memory however many there are.
type values struct {
	plan    *mr.Plan
	stream  *mr.Values[datum] // nil once all are read
	data    []byte
	ends    []int
	dropped int // how many come before those in data
}

var (
	_ starlark.Sequence  = (*values)(nil)
	_ starlark.Sliceable = (*values)(nil)
	_ starlark.Container = (*values)(nil)
)

func (v *values) reset(plan *mr.Plan, stream *mr.Values[datum]) *values {
	v.plan, v.stream, v.data, v.ends, v.dropped = plan, stream, v.data[:0], v.ends[:0], 0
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

func (v *values) Index(i int) starlark.Value {
	if i -= v.dropped; i < 0 {
		v.plan.Fail(errors.New("this key has too many values to go through twice; do all in one loop, or keep them with list(values)"))
	}
	start := 0
	if i > 0 {
		start = v.ends[i-1]
	}
	return datum(v.data[start:v.ends[i]]).value()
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

func (v *values) String() string {
	const most = 100
	var shown []string
	for i := v.dropped; len(shown) < most && v.has(i); i++ {
		shown = append(shown, v.Index(i).String())
	}
	if v.dropped > 0 || v.has(most) {
		shown = append(shown, "…")
	}
	return "[" + strings.Join(shown, ", ") + "]"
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
	const endBytes = 8
	if c.stream != nil && c.next == c.dropped+len(c.ends) && len(c.data)+endBytes*len(c.ends) > keptBytes {
		c.data, c.ends, c.dropped = c.data[:0], c.ends[:0], c.next
	}
	if !c.has(c.next) {
		return false
	}
	*into, c.next = c.Index(c.next), c.next+1
	return true
}

func (*cursor) Done() {}
