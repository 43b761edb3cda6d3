package star

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"

	"go.starlark.net/starlark"
)

// match is where a pattern has matched. Its offsets count bytes, as Starlark's strings do.
type match struct {
	opaque
	pattern *pattern
	text    string
	bounds  []int
}

var _ starlark.Mapping = (*match)(nil)

func (*match) Type() string     { return "match" }
func (m *match) String() string { return fmt.Sprintf("<match %s>", m.group(0, nil)) }

func (m *match) group(i int, missing starlark.Value) starlark.Value {
	if m.bounds[2*i] < 0 {
		return missing
	}
	return starlark.String(m.text[m.bounds[2*i]:m.bounds[2*i+1]])
}

func (m *match) groups(missing starlark.Value) starlark.Tuple {
	groups := make(starlark.Tuple, m.pattern.NumSubexp())
	for i := range groups {
		groups[i] = m.group(i+1, missing)
	}
	return groups
}

// index takes a group's number or name.
func (m *match) index(group starlark.Value) (int, error) {
	i, err := starlark.AsInt32(group)
	if name, ok := group.(starlark.String); ok {
		i, err = m.pattern.SubexpIndex(string(name)), nil
	}
	if err != nil || i < 0 || i > m.pattern.NumSubexp() {
		return 0, fmt.Errorf("the pattern has no group %s", group)
	}
	return i, nil
}

func (m *match) Get(group starlark.Value) (_ starlark.Value, found bool, _ error) {
	i, err := m.index(group)
	return m.group(i, starlark.None), err == nil, err
}

func (*match) AttrNames() []string {
	return []string{"end", "group", "groupdict", "groups", "span", "start"}
}

func (m *match) Attr(name string) (starlark.Value, error) {
	switch name {
	case "group":
		return builtin(name, m.chosen), nil
	case "groups", "groupdict":
		return builtin(name, m.all), nil
	case "start", "end", "span":
		return builtin(name, m.span), nil
	}
	return nil, nil
}

func (m *match) chosen(c call) (_ starlark.Value, err error) {
	if len(c.args) == 0 {
		return m.group(0, nil), nil
	}
	groups := make(starlark.Tuple, len(c.args))
	for i := 0; i < len(groups) && err == nil; i++ {
		groups[i], _, err = m.Get(c.args[i])
	}
	if len(groups) == 1 {
		return groups[0], err
	}
	return groups, err
}

func (m *match) all(c call) (starlark.Value, error) {
	var missing starlark.Value = starlark.None
	if err := c.unpack("default?", &missing); err != nil || c.name == "groups" {
		return m.groups(missing), err
	}
	named := new(starlark.Dict)
	for i, name := range m.pattern.SubexpNames() {
		if name != "" {
			_ = named.SetKey(starlark.String(name), m.group(i, missing)) // a string can be hashed
		}
	}
	return named, nil
}

func (m *match) span(c call) (starlark.Value, error) {
	var group starlark.Value = starlark.MakeInt(0)
	failure := c.unpack("group?", &group)
	i, err := m.index(group)
	span := starlark.Tuple{starlark.MakeInt(m.bounds[2*i]), starlark.MakeInt(m.bounds[2*i+1])}
	return map[string]starlark.Value{"start": span[0], "end": span[1], "span": span}[c.name], cmp.Or(failure, err)
}

var reference = regexp.MustCompile(`\\(?:(\d\d?)|g<(\w+)>|[\\nrt])`)

// replace takes a function, or a text that may refer to groups as \1 or \g<name>.
func (m *match) replace(replacement starlark.Value) (replaced string, err error) {
	template, ok := replacement.(starlark.String)
	if !ok {
		result, err := starlark.Call(m.pattern.thread, replacement, starlark.Tuple{m}, nil)
		if err != nil {
			return "", err
		}
		return plain(result), nil
	}
	replaced = reference.ReplaceAllStringFunc(string(template), func(escape string) string {
		parts := reference.FindStringSubmatch(escape)
		name := parts[1] + parts[2]
		if name == "" {
			plain, _ := strconv.Unquote(`"` + escape + `"`) // the pattern admits only Go's own escapes
			return plain
		}
		var group starlark.Value = starlark.String(name)
		if n, notNumber := strconv.Atoi(name); notNumber == nil {
			group = starlark.MakeInt(n)
		}
		i, failure := m.index(group)
		err = cmp.Or(err, failure)
		return plain(m.group(i, starlark.String("")))
	})
	return replaced, err
}
