package mr

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/shoalmr/shoal/jobs/internal/protocol"
)

// LookupParam returns the value given with -p NAME=VALUE, if any. A job is refused
// if it is given a parameter that it has not asked for before its steps run.
func (p *Plan) LookupParam(name string) (value string, given bool) {
	if p.asked != nil {
		p.asked[name] = true
	}
	value, given = p.program.Plan.Code.Params[name]
	return value, given
}

// Param is [Plan.LookupParam] with "" for a parameter that is not given.
func (p *Plan) Param(name string) string {
	value, _ := p.LookupParam(name)
	return value
}

// Params returns all the job's parameters, and lets it take any.
func (p *Plan) Params() map[string]string {
	for name := range p.program.Plan.Code.Params {
		p.LookupParam(name)
	}
	return maps.Clone(p.program.Plan.Code.Params)
}

func (p *Plan) checkParams() error {
	code, asked := p.program.Plan.Code, p.asked
	p.asked = nil // steps may ask too, many at once
	for _, name := range slices.Sorted(maps.Keys(code.Params)) {
		if !asked[name] && !code.Builtin() && len(asked) == 0 {
			return fmt.Errorf("%s asks for no parameter before its steps run, and is given %q", code.Name, name)
		} else if !asked[name] && !code.Builtin() {
			return fmt.Errorf("%s takes no parameter %q; it asks for %s", code.Name, name, strings.Join(slices.Sorted(maps.Keys(asked)), ", "))
		}
	}
	return nil
}

// Param returns the value given with -p NAME=VALUE as a number, boolean, time or
// string. If there is none, it returns fallback.
func Param[T any](p *Plan, name string, fallback T) (value T) {
	text, given := p.LookupParam(name)
	if !given {
		return fallback
	}
	if err := parserOf(reflect.TypeFor[T]())(reflect.ValueOf(&value).Elem(), text); err != nil {
		fail(fmt.Errorf("the parameter %s: %w", name, err))
	}
	return value
}

// SideFile returns the content of a file that was given with --file, by its last name.
func (p *Plan) SideFile(name string) string { return p.sideFile("", name) }

func (p *Plan) sideFile(form, name string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if content, read := p.files[form+name]; read {
		return content
	}
	if given := p.program.Plan.Code.Files; given[name] == "" && len(given) == 0 {
		fail(fmt.Errorf("the job reads the side file %s; give it with --file", name))
	} else if given[name] == "" {
		fail(fmt.Errorf("the job reads the side file %s, but --file gave only %s", name, strings.Join(slices.Sorted(maps.Keys(given)), ", ")))
	}
	content, err := p.readFile(form + name)
	abandon(err)
	p.files[form+name] = string(content)
	return p.files[form+name]
}

// SideText is [Plan.SideFile] for text: it has no byte-order mark, and its lines end with LF.
func (p *Plan) SideText(name string) string { return p.sideFile(protocol.TextPrefix, name) }
