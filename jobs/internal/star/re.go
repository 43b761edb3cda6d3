package star

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"
)

// maxPatterns bounds those that are kept compiled.
const maxPatterns = 512

// flags have Python's numbers.
var flags = []struct {
	short, long, letter string
	bit                 int
}{{"I", "IGNORECASE", "i", 2}, {"M", "MULTILINE", "m", 8}, {"S", "DOTALL", "s", 16}}

// method is a pattern's, and the module's with a pattern in front.
type method struct {
	run       func(*pattern, call) (starlark.Value, error)
	arguments int // before the module's flags
}

var methods = map[string]method{
	"search": finding("", ""), "match": finding(`\A`, ""), "fullmatch": finding(`\A`, `\z`),
	"findall": {(*pattern).findAll, 1}, "finditer": {(*pattern).findAll, 1}, "split": {(*pattern).split, 2}, "sub": {(*pattern).substitute, 3},
}

func finding(before, after string) method {
	return method{func(p *pattern, c call) (starlark.Value, error) { return p.find(c, [2]string{before, after}) }, 1}
}

// reModule is Python's, with the syntax of RE2.
func (s *Script) reModule() *starlarkstruct.Module {
	compiled := map[string]*pattern{}
	// compile takes a call's pattern and flags out of its arguments.
	compile := func(c *call, between int) (*pattern, error) {
		own := call{name: c.name, args: slices.Clone(c.args[:min(len(c.args), 1)])}
		if c.args = c.args[len(own.args):]; len(c.args) > between {
			own.args, c.args = append(own.args, c.args[between:]...), c.args[:between]
		}
		if i := slices.IndexFunc(c.named, func(pair starlark.Tuple) bool { return pair[0] == starlark.String("flags") }); i >= 0 {
			own.named, c.named = []starlark.Tuple{c.named[i]}, slices.Delete(slices.Clone(c.named), i, i+1)
		}
		source, bits := starlark.Value(nil), 0
		if err := own.unpack("pattern", &source, "flags?", &bits); err != nil {
			return nil, err
		} else if p, ok := source.(*pattern); ok {
			return p, nil
		} else if _, ok := source.(starlark.String); !ok {
			return nil, fmt.Errorf("%s: got %s for the pattern, want a string", c.name, source.Type())
		}
		return s.pattern(compiled, plain(source), bits)
	}
	functions := map[string]function{
		"compile": func(c call) (starlark.Value, error) { return compile(&c, 0) },
		"escape": func(c call) (starlark.Value, error) {
			var text string
			err := c.unpack("pattern", &text)
			return starlark.String(strings.ReplaceAll(regexp.QuoteMeta(text), "-", `\-`)), err // which is special within [ ]
		},
	}
	for name, method := range methods {
		functions[name] = func(c call) (starlark.Value, error) {
			p, err := compile(&c, method.arguments)
			if err != nil {
				return nil, err
			}
			return method.run(p, c)
		}
	}
	members := builtins(functions)
	for _, flag := range flags {
		members[flag.short], members[flag.long] = starlark.MakeInt(flag.bit), starlark.MakeInt(flag.bit)
	}
	return &starlarkstruct.Module{Name: "re", Members: members}
}

func (s *Script) pattern(compiled map[string]*pattern, source string, bits int) (*pattern, error) {
	for _, flag := range flags {
		if bits&flag.bit != 0 {
			source = "(?" + flag.letter + ")" + source
		}
	}
	if compiled[source] == nil {
		expression, err := regexp.Compile(source)
		if err != nil {
			return nil, fmt.Errorf("%w; patterns are RE2, which has no look-around or back-references", err)
		}
		if len(compiled) == maxPatterns {
			clear(compiled)
		}
		compiled[source] = &pattern{thread: s.thread, Regexp: expression, anchored: map[[2]string]*regexp.Regexp{{}: expression}}
	}
	return compiled[source], nil
}

// opaque is a value that a script can only call the methods of.
type opaque struct{}

func (opaque) Freeze()               {}
func (opaque) Truth() starlark.Bool  { return true }
func (opaque) Hash() (uint32, error) { return 0, fmt.Errorf("unhashable type") }

type pattern struct {
	opaque
	*regexp.Regexp
	thread   *starlark.Thread
	anchored map[[2]string]*regexp.Regexp
}

func (*pattern) Type() string        { return "pattern" }
func (*pattern) AttrNames() []string { return slices.Sorted(maps.Keys(methods)) }

func (p *pattern) Attr(name string) (starlark.Value, error) {
	method, ok := methods[name]
	if !ok {
		return nil, nil
	}
	return builtin(name, func(c call) (starlark.Value, error) { return method.run(p, c) }), nil
}

func (p *pattern) find(c call, anchors [2]string) (_ starlark.Value, err error) {
	var text string
	if err := c.unpack("string", &text); err != nil {
		return nil, err
	}
	if p.anchored[anchors] == nil {
		if p.anchored[anchors], err = regexp.Compile(anchors[0] + "(?:" + p.String() + ")" + anchors[1]); err != nil {
			return nil, err
		}
	}
	if bounds := p.anchored[anchors].FindStringSubmatchIndex(text); bounds != nil {
		return &match{pattern: p, text: text, bounds: bounds}, nil
	}
	return starlark.None, nil
}

func (p *pattern) matches(text string, most int) (all []*match) {
	if most <= 0 {
		most = -1
	}
	for _, bounds := range p.FindAllStringSubmatchIndex(text, most) {
		all = append(all, &match{pattern: p, text: text, bounds: bounds})
	}
	return all
}

func (p *pattern) findAll(c call) (starlark.Value, error) {
	var text string
	var found []starlark.Value
	err := c.unpack("string", &text)
	for _, m := range p.matches(text, 0) {
		switch groups := p.NumSubexp(); {
		case c.name == "finditer":
			found = append(found, m)
		case groups <= 1:
			found = append(found, m.group(groups, starlark.String("")))
		default:
			found = append(found, m.groups(starlark.String("")))
		}
	}
	return starlark.NewList(found), err
}

func (p *pattern) split(c call) (starlark.Value, error) {
	var pieces []starlark.Value
	text, most, done := "", 0, 0
	err := c.unpack("string", &text, "maxsplit?", &most)
	for _, m := range p.matches(text, most) {
		pieces, done = append(append(pieces, starlark.String(text[done:m.bounds[0]])), m.groups(starlark.None)...), m.bounds[1]
	}
	return starlark.NewList(append(pieces, starlark.String(text[done:]))), err
}

func (p *pattern) substitute(c call) (starlark.Value, error) {
	var replacement starlark.Value
	var result strings.Builder
	text, most, done := "", 0, 0
	if err := c.unpack("repl", &replacement, "string", &text, "count?", &most); err != nil {
		return nil, err
	}
	for _, m := range p.matches(text, most) {
		replaced, err := m.replace(replacement)
		if err != nil {
			return nil, err
		}
		result.WriteString(text[done:m.bounds[0]] + replaced)
		done = m.bounds[1]
	}
	return starlark.String(result.String() + text[done:]), nil
}
