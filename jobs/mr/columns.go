package mr

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unsafe"

	"github.com/shoalmr/shoal/jobs/internal/printing"
)

// column prints one field of a pair.
type column struct {
	name       string
	offset     uintptr
	text, json appender
}

type appender func(dst []byte, at unsafe.Pointer) ([]byte, error)

// columnsOf lists the fields of a pair's key and value, with those of structs spread out.
func columnsOf[K, V any]() []column {
	pair := reflect.TypeFor[Pair[K, V]]()
	columns := appendColumns(nil, pair.Field(0).Type, "key", pair.Field(0).Offset)
	return appendColumns(columns, pair.Field(1).Type, "value", pair.Field(1).Offset)
}

func appendColumns(columns []column, t reflect.Type, name string, offset uintptr) []column {
	if t.Kind() != reflect.Struct || printsItself(t) {
		return append(columns, column{name, offset, textOf(t), jsonOf(t)})
	}
	for field := range t.Fields() {
		if name := columnName(field); name != "-" {
			columns = appendColumns(columns, field.Type, name, offset+field.Offset)
		}
	}
	return columns
}

func columnName(f reflect.StructField) string {
	name, _, _ := strings.Cut(cmp.Or(f.Tag.Get("csv"), f.Tag.Get("json")), ",")
	return cmp.Or(name, f.Name)
}

func printsItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[encoding.TextAppender]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// textOf prints what has no plain form, such as a slice, as JSON.
func textOf(t reflect.Type) appender {
	value := func(at unsafe.Pointer) reflect.Value { return reflect.NewAt(t, at).Elem() }
	switch zero := reflect.Zero(t); {
	case printsItself(t):
		return func(dst []byte, at unsafe.Pointer) ([]byte, error) {
			pointer := value(at).Addr().Interface()
			if self, ok := pointer.(encoding.TextAppender); ok {
				return self.AppendText(dst)
			}
			text, err := pointer.(encoding.TextMarshaler).MarshalText()
			return append(dst, text...), err
		}
	case t.Kind() == reflect.String || isBytes(t):
		return func(dst []byte, at unsafe.Pointer) ([]byte, error) { return append(dst, *(*string)(at)...), nil }
	case t.Kind() == reflect.Bool:
		return func(dst []byte, at unsafe.Pointer) ([]byte, error) { return strconv.AppendBool(dst, *(*bool)(at)), nil }
	case zero.CanInt() && t.Size() == 8:
		return func(dst []byte, at unsafe.Pointer) ([]byte, error) {
			return strconv.AppendInt(dst, *(*int64)(at), 10), nil
		}
	case zero.CanInt():
		return func(dst []byte, at unsafe.Pointer) ([]byte, error) {
			return strconv.AppendInt(dst, value(at).Int(), 10), nil
		}
	case zero.CanUint():
		return func(dst []byte, at unsafe.Pointer) ([]byte, error) {
			return strconv.AppendUint(dst, value(at).Uint(), 10), nil
		}
	case zero.CanFloat():
		return func(dst []byte, at unsafe.Pointer) ([]byte, error) {
			return printing.AppendFloat(dst, value(at).Float(), t.Bits()), nil
		}
	case t.Kind() == reflect.Pointer && t.Elem().Kind() != reflect.Pointer:
		text := textOf(t.Elem())
		return func(dst []byte, at unsafe.Pointer) ([]byte, error) {
			if target := *(*unsafe.Pointer)(at); target != nil {
				return text(dst, target)
			}
			return dst, nil
		}
	}
	return func(dst []byte, at unsafe.Pointer) ([]byte, error) {
		text, err := appendJSON(dst, value(at))
		if err != nil || hidesFields(t, 0) {
			return fmt.Append(dst, value(at).Interface()), nil //nolint:nilerr // text can show what JSON cannot
		}
		return text, nil
	}
}

// hidesFields reports whether JSON would silently leave some of a type out.
func hidesFields(t reflect.Type, depth int) bool {
	const deepest = 8 // as types may contain themselves
	switch kind := t.Kind(); {
	case depth > deepest || printsItself(t):
	case kind == reflect.Slice || kind == reflect.Array || kind == reflect.Pointer || kind == reflect.Map:
		return hidesFields(t.Elem(), depth+1)
	case kind == reflect.Struct:
		for field := range t.Fields() {
			if !field.IsExported() && !field.Anonymous || hidesFields(field.Type, depth+1) {
				return true
			}
		}
	}
	return false
}

func jsonOf(t reflect.Type) appender {
	switch plain := t.PkgPath() == ""; {
	case plain && t.Kind() == reflect.String, t == reflect.TypeFor[[]byte]():
		return func(dst []byte, at unsafe.Pointer) ([]byte, error) {
			return printing.AppendJSONString(dst, *(*string)(at))
		}
	case plain && (reflect.Zero(t).CanInt() || reflect.Zero(t).CanUint()):
		return textOf(t)
	case hidesFields(t, 0):
		return func(dst []byte, _ unsafe.Pointer) ([]byte, error) {
			return dst, fmt.Errorf("%v has unexported fields, which JSON would leave out", t)
		}
	}
	return func(dst []byte, at unsafe.Pointer) ([]byte, error) {
		return appendJSON(dst, reflect.NewAt(t, at).Elem())
	}
}

// appendJSON prints a nil slice as an empty one, since a shuffle does not tell them apart.
func appendJSON(dst []byte, v reflect.Value) ([]byte, error) {
	if v.Kind() == reflect.Slice && v.IsNil() && v.Addr().NumMethod() == 0 && !isBytes(v.Type()) {
		return append(dst, "[]"...), nil
	}
	return printing.AppendJSON(dst, v.Addr().Interface())
}

// Cells is a record that is being printed: a name, a text and a JSON value for each of its
// columns. A key of this very type, with a value of [None], says how it is printed.
type Cells = printing.Cells

// pairCells is the cells of one pair after another.
type pairCells struct {
	columns []column
	pair    unsafe.Pointer
}

func (c *pairCells) Len() int          { return len(c.columns) }
func (c *pairCells) Name(i int) string { return c.columns[i].name }

func (c *pairCells) AppendText(dst []byte, i int) ([]byte, error) {
	return c.columns[i].text(dst, unsafe.Add(c.pair, c.columns[i].offset))
}

func (c *pairCells) AppendJSON(dst []byte, i int) ([]byte, error) {
	return c.columns[i].json(dst, unsafe.Add(c.pair, c.columns[i].offset))
}

// rowCells prints a row under its own file's header.
type rowCells struct{ Row }

func (r *rowCells) Len() int { return len(r.Fields) }

func (r *rowCells) Name(i int) string {
	if r.header != nil && i < len(r.header.names) {
		return r.header.names[i]
	}
	return fmt.Sprint("column", i+1)
}

func (r *rowCells) AppendText(dst []byte, i int) ([]byte, error) {
	return append(dst, r.Fields[i]...), nil
}

func (r *rowCells) AppendJSON(dst []byte, i int) ([]byte, error) {
	return printing.AppendJSONString(dst, r.Fields[i])
}

// cellsOf returns a task's way to the cells of a pair, which are valid until its next call.
func cellsOf[K, V any](columns []column) func(K, V) Cells {
	var asked func(K, V) Cells
	row := new(rowCells)
	if asked, _ = any(func(r Row, _ None) Cells { row.Row = r; return row }).(func(K, V) Cells); asked != nil {
		return asked
	}
	if asked, _ = any(func(own Cells, _ None) Cells { return own }).(func(K, V) Cells); asked != nil {
		return asked
	}
	pair := new(Pair[K, V])
	cells := &pairCells{columns, unsafe.Pointer(pair)}
	return func(key K, value V) Cells {
		pair.Key, pair.Value = key, value
		return cells
	}
}

// shown returns a function that prints pairs as text, for messages.
func shown[K, V any]() func(K, V) string {
	cells, printer := cellsOf[K, V](columnsOf[K, V]()), new(printing.Printer)
	return func(key K, value V) string {
		const longest = 1 << 10
		line, _ := printer.AppendLine(nil, cells(key, value)) // what there is of it will do
		return string(line[:min(len(line)-1, longest)])
	}
}
