package star

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/shoalmr/shoal/jobs/mr"
)

// row is a CSV row. It acts as a dict of its columns, which may also be taken by position.
type row struct{ mr.Row }

var (
	_ starlark.IterableMapping = (*row)(nil)
	_ starlark.HasAttrs        = (*row)(nil)
	_ starlark.Container       = (*row)(nil)
)

func (r *row) Get(key starlark.Value) (_ starlark.Value, found bool, _ error) {
	if name, ok := key.(starlark.String); ok {
		if field, ok := r.Lookup(string(name)); ok {
			return starlark.String(field), true, nil
		}
		return nil, false, fmt.Errorf("there is no column %s; the header has %q", name, strings.Join(r.Columns(), ", "))
	}
	i, err := starlark.AsInt32(key)
	if err != nil || i < -len(r.Fields) || i >= len(r.Fields) {
		return nil, false, fmt.Errorf("there is no field %s in a row of %d", key, len(r.Fields))
	}
	return starlark.String(r.Fields[(i+len(r.Fields))%len(r.Fields)]), true, nil
}

func (r *row) Has(key starlark.Value) (bool, error) {
	_, found, _ := r.Get(key) // its error only says why not
	return found, nil
}

// Items gives positions for names where there is no header.
func (r *row) Items() (items []starlark.Tuple) {
	names := r.Columns()
	for i, field := range r.Fields {
		var key starlark.Value = starlark.MakeInt(i)
		if i < len(names) {
			key = starlark.String(names[i])
		}
		items = append(items, starlark.Tuple{key, starlark.String(field)})
	}
	return items
}

// dict is for what is seldom asked of a row.
func (r *row) dict() *starlark.Dict {
	dict := starlark.NewDict(len(r.Fields))
	for _, item := range r.Items() {
		_ = dict.SetKey(item[0], item[1]) // these can be hashed
	}
	return dict
}

func (*row) AttrNames() []string { return []string{"get", "items", "keys", "values"} }

func (r *row) Attr(name string) (starlark.Value, error) {
	if !slices.Contains(r.AttrNames(), name) {
		return nil, starlark.NoSuchAttrError(fmt.Sprintf("a row has no .%s; take a column as row[%[1]q]", name))
	} else if name != "get" {
		return r.dict().Attr(name)
	}
	return starlark.NewBuiltin(name, func(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, named []starlark.Tuple) (starlark.Value, error) {
		var key, fallback starlark.Value = nil, starlark.None
		if err := starlark.UnpackPositionalArgs(name, args, named, 1, &key, &fallback); err != nil {
			return nil, err
		}
		if field, found, _ := r.Get(key); found {
			return field, nil
		}
		return fallback, nil
	}), nil
}

func (r *row) Iterate() starlark.Iterator { return r.dict().Iterate() }
func (r *row) Len() int                   { return len(r.Fields) }
func (r *row) String() string             { return r.dict().String() }
func (*row) Type() string                 { return "row" }
func (*row) Freeze()                      {}
func (*row) Truth() starlark.Bool         { return true }
func (*row) Hash() (uint32, error)        { return 0, errors.New("unhashable type: row") }
