package star

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/plan"
)

// results is what a script's last function emits.
type results = mr.Data[mr.Cells, mr.None]

// sink turns what a function emits into the pairs of its step.
type sink[K, V any] func(*mr.Out[K, V]) func(key, value starlark.Value) error

func (s *Script) define(p *mr.Plan, file *syntax.File) {
	uses, pairs := survey(file)
	p.Deterministic(uses)
	s.plan = p
	askForParams(p, file)
	s.load(file)
	s.carrySample()
	p.Assume(s.setting("format"))
	mapper, combiner, reducer := s.function("map", "record"), s.function("combine", "key", "values"), s.function("reduce", "key", "values")
	if mapper == nil {
		s.refuse(errors.New("a script must define map(record); see what 'shoal new job.star' writes"))
	} else if combiner != nil && reducer == nil {
		s.refuse(errors.New("combine may run any number of times, so it needs a reduce to finish its work"))
	}
	output, err := plan.ParseFormat(cmp.Or(p.OutputFormat(), s.setting("output")))
	if err != nil {
		s.refuse(err)
	}
	var final results
	if printed := printing(output.Kind, s.settings("columns")); reducer == nil && (!pairs || output.Kind == plan.File) {
		final = mapped(s, mapper, printed)
	} else {
		encoded := mapped(s, mapper, encoding)
		if combiner != nil {
			encoded = s.combined(encoded, combiner)
		}
		final = s.reduced(encoded, reducer, printed)
	}
	if output.Kind == plan.File {
		mr.WriteFiles(mr.Map(final, nameFile).Called("write"))
	} else {
		final.WriteAs(s.setting("output"))
	}
}

// survey finds what a script may use beside its records, and whether it may emit pairs.
func survey(file *syntax.File) (uses mr.Use, pairs bool) {
	emits, singles := 0, 0
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Ident:
			uses |= map[string]mr.Use{"file_name": mr.UsesFileNames, "random": mr.UsesRandom}[node.Name]
			if node.Name == "emit" {
				emits++
			}
		case *syntax.CallExpr:
			if name, ok := node.Fn.(*syntax.Ident); ok && name.Name == "emit" && len(node.Args) == 1 {
				if unary, ok := node.Args[0].(*syntax.UnaryExpr); !ok || unary.Op != syntax.STAR {
					singles++
				}
			}
		}
		return true
	})
	return uses, emits > singles
}

// askForParams asks for those that the script names anywhere, or for all if it works a name out.
func askForParams(p *mr.Plan, file *syntax.File) {
	unnamed := 0
	syntax.Walk(file, func(node syntax.Node) bool {
		if name, ok := node.(*syntax.Ident); ok && name.Name == "param" {
			unnamed++
		} else if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			name, _ := call.Fn.(*syntax.Ident)
			if first, ok := call.Args[0].(*syntax.Literal); ok && name != nil && name.Name == "param" {
				p.LookupParam(fmt.Sprint(first.Value))
				unnamed--
			}
		}
		return true
	})
	if unnamed > 0 {
		p.Params()
	}
}

func (s *Script) refuse(err error) { s.plan.Fail(&kernel.Fault{Where: s.name, Message: err.Error()}) }

// function returns nil if the script does not define it.
func (s *Script) function(name string, parameters ...string) starlark.Callable {
	value := s.globals[name]
	if value == nil || value == starlark.None {
		return nil
	}
	callable, ok := value.(starlark.Callable)
	if !ok {
		s.refuse(fmt.Errorf("%s must be a function, and is a %s", name, value.Type()))
	}
	if fn, ok := value.(*starlark.Function); ok && !fn.HasVarargs() {
		if n := len(parameters); fn.NumParams() < n || fn.NumParams() > n && fn.ParamDefault(n) == nil && !fn.HasKwargs() {
			s.plan.Fail(&kernel.Fault{Where: s.place(fn.Position()), Message: fmt.Sprintf("it must be defined as %s(%s)", name, strings.Join(parameters, ", "))})
		}
	}
	return callable
}

func (s *Script) setting(name string) string {
	text, ok := starlark.AsString(cmp.Or(s.globals[name], starlark.Value(starlark.String(""))))
	if !ok {
		s.refuse(fmt.Errorf("the global %s is a setting of the job, and must be a string", name))
	}
	return text
}

func (s *Script) settings(name string) (texts []string) {
	switch value := s.globals[name].(type) {
	case nil:
		return nil
	case starlark.String:
		return []string{string(value)}
	case starlark.Iterable:
		for element := range starlark.Elements(value) {
			if text, ok := starlark.AsString(element); ok {
				texts = append(texts, text)
			}
		}
		if len(texts) == starlark.Len(value) {
			return texts
		}
	}
	s.refuse(fmt.Errorf("the global %s is a setting of the job, and must be a string or a list of strings", name))
	return nil
}

// carrySample leaves alone a function that happens to be called sample or expect.
func (s *Script) carrySample() {
	if _, other := s.globals["sample"].(starlark.Callable); !other {
		s.plan.Sample(s.settings("sample")...)
	}
	if text, ok := s.globals["expect"].(starlark.String); ok {
		s.plan.Expect(string(text))
	}
}
