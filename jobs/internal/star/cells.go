package star

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	startime "go.starlark.net/lib/time"
	"go.starlark.net/starlark"

	text "github.com/shoalmr/shoal/jobs/internal/printing"
	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/plan"
)

// cells is an emitted record, on its way to the output.
type cells struct {
	kind    plan.Kind
	columns []string // that the script has named
	keyed   bool     // some of its values have names of their own
	names   []string
	values  []starlark.Value
}

// printing returns the sink of a script's last function.
func printing(kind plan.Kind, columns []string) sink[mr.Cells, mr.None] {
	return func(out *mr.Out[mr.Cells, mr.None]) func(key, value starlark.Value) error {
		c := &cells{kind: kind, columns: columns}
		return func(key, value starlark.Value) error {
			c.names, c.values, c.keyed = c.names[:0], c.values[:0], false
			if c.add("key", key); value != nil {
				c.add("value", value)
			} else if _, whole := key.(starlark.IterableMapping); kind == plan.JSONL && !whole && columns == nil {
				c.names, c.values = append(c.names[:0], ""), append(c.values[:0], key)
			}
			if columns != nil && len(columns) != len(c.values) {
				return fmt.Errorf("this gives %d fields, and columns names %d", len(c.values), len(columns))
			}
			c.arrange()
			out.Emit(c, mr.None{})
			return nil
		}
	}
}

// add spreads out a tuple and a row and, where columns have names, a dict.
func (c *cells) add(name string, value starlark.Value) {
	_, isRow := value.(*row)
	if tuple, ok := value.(starlark.Tuple); ok {
		for i, element := range tuple {
			c.names, c.values = append(c.names, name), append(c.values, element)
			if c.kind != plan.Lines {
				c.names[len(c.names)-1] += strconv.Itoa(i + 1)
			}
		}
	} else if dict, ok := value.(starlark.IterableMapping); ok && (isRow || c.kind != plan.Lines) {
		c.keyed = true
		for _, item := range dict.Items() {
			c.names, c.values = append(c.names, plain(item[0])), append(c.values, item[1])
		}
	} else {
		c.names, c.values = append(c.names, name), append(c.values, value)
	}
}

// arrange puts each value that is named like a column under that column, and the others where there is room.
func (c *cells) arrange() {
	if c.columns == nil || !c.keyed || slices.Equal(c.names, c.columns) {
		return
	}
	arranged, others := make([]starlark.Value, len(c.values)), c.values[:0]
	for i, value := range c.values {
		if column := slices.Index(c.columns, c.names[i]); column >= 0 && arranged[column] == nil {
			arranged[column] = value
		} else {
			others = append(others, value)
		}
	}
	for i := range arranged {
		if arranged[i] == nil {
			arranged[i], others = others[0], others[1:]
		}
	}
	c.values = arranged
}

// plain is a value as str gives it.
func plain(value starlark.Value) string {
	if s, ok := value.(starlark.String); ok {
		return string(s)
	}
	return value.String()
}

func (c *cells) Len() int { return len(c.values) }

func (c *cells) Name(i int) string {
	if c.columns != nil {
		return c.columns[i]
	}
	return c.names[i]
}

func (c *cells) AppendText(dst []byte, i int) ([]byte, error) {
	switch value := c.values[i].(type) {
	case starlark.String:
		return append(dst, value...), nil
	case starlark.Bytes:
		return append(dst, value...), nil
	case starlark.Float:
		return text.AppendFloat(dst, float64(value), 64), nil
	case startime.Time:
		return time.Time(value).AppendFormat(dst, time.RFC3339Nano), nil
	case starlark.NoneType:
		if c.kind == plan.CSV {
			return dst, nil
		}
	case starlark.Bool, startime.Duration:
	default:
		return appendJSON(dst, value, 0)
	}
	return append(dst, c.values[i].String()...), nil
}

func (c *cells) AppendJSON(dst []byte, i int) ([]byte, error) { return appendJSON(dst, c.values[i], 0) }

// appendJSON differs from json.encode in that it keeps a dict's order, and never replaces bytes.
func appendJSON(dst []byte, value starlark.Value, depth int) (_ []byte, err error) {
	if depth > maxDepth {
		return dst, errDeep
	}
	switch value := value.(type) {
	case starlark.Int:
		if n, ok := value.Int64(); ok {
			return strconv.AppendInt(dst, n, 10), nil
		}
		return append(dst, value.String()...), nil
	case starlark.Float:
		if f := float64(value); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return text.AppendFloat(dst, f, 64), nil
		}
	case starlark.String, startime.Duration:
		return text.AppendJSONString(dst, plain(value))
	case starlark.Bytes:
		return text.AppendJSONString(dst, string(value))
	case starlark.Bool:
		return strconv.AppendBool(dst, bool(value)), nil
	case starlark.NoneType:
		return append(dst, "null"...), nil
	case startime.Time:
		return text.AppendJSON(dst, time.Time(value))
	case starlark.IterableMapping:
		start := len(dst)
		for _, item := range value.Items() {
			var failure error
			dst, failure = text.AppendJSONString(append(dst, ','), plain(item[0]))
			if dst, err = appendJSON(append(dst, ':'), item[1], depth+1); cmp.Or(failure, err) != nil {
				return dst, cmp.Or(failure, err)
			}
		}
		return enclose(dst, start, '{', '}'), nil
	case starlark.Iterable:
		start := len(dst)
		for element := range starlark.Elements(value) {
			if dst, err = appendJSON(append(dst, ','), element, depth+1); err != nil {
				return dst, err
			}
		}
		return enclose(dst, start, '[', ']'), nil
	}
	return dst, fmt.Errorf("the %s %s cannot be written to the output", value.Type(), value)
}

// enclose puts brackets around elements that each start with a comma.
func enclose(dst []byte, start int, opening, closing byte) []byte {
	if len(dst) == start {
		return append(dst, opening, closing)
	}
	dst[start] = opening
	return append(dst, closing)
}
