package star

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.starlark.net/lib/json"
	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"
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

// call runs one of the script's functions, which emits to the given place.
func (s *Script) call(phase string, fn starlark.Callable, args starlark.Tuple, task *mr.Task, emit func(key, value starlark.Value) error) error {
	s.task, s.emit, s.thread.Steps = task, emit, 0 // so that checkDepth does not depend on earlier calls
	if s.debugger != nil {
		s.debugger.enter(phase, args)
	}
	result, err := starlark.Call(s.thread, fn, args, nil)
	if err == nil && result != starlark.None {
		err = fmt.Errorf("%s returned a value, which would be lost; pass results on with emit", fn.Name())
	}
	if err == nil {
		return nil
	}
	if s.debugger != nil {
		s.debugger.unwind(err)
	}
	fault := s.explain(err)
	if defined, ok := fn.(*starlark.Function); ok && fault.Where == s.name {
		fault.Where = s.place(defined.Position())
	}
	return fault
}

// mapped reads the input in its format, and calls fn for each record.
func mapped[K, V any](s *Script, fn starlark.Callable, to sink[K, V]) mr.Data[K, V] {
	switch p := s.plan; p.Format().Kind {
	case plan.CSV:
		return mapEach(s, p.Rows(0), fn, to, func(r mr.Row) (starlark.Value, error) { return &row{r}, nil })
	case plan.JSONL:
		decode := json.Module.Members["decode"]
		return mapEach(s, p.Lines(0), fn, to, func(line string) (starlark.Value, error) {
			return starlark.Call(s.thread, decode, starlark.Tuple{starlark.String(line)}, nil)
		})
	case plan.File:
		return mapEach(s, p.Files(0), fn, to, func(f mr.File) (starlark.Value, error) {
			return starlarkstruct.FromStringDict(starlark.String("file"), starlark.StringDict{"name": starlark.String(f.Name), "data": starlark.String(f.Data)}), nil
		})
	default:
		return mapEach(s, p.Lines(0), fn, to, func(line string) (starlark.Value, error) { return starlark.String(line), nil })
	}
}

func mapEach[T, K, V any](s *Script, in mr.Data[T, mr.None], fn starlark.Callable, to sink[K, V], convert func(T) (starlark.Value, error)) mr.Data[K, V] {
	emits, args := perOut(to), make(starlark.Tuple, 1)
	return mr.Map(in, func(record T, out *mr.Out[K, V]) (err error) {
		if args[0], err = convert(record); err != nil {
			return &kernel.Fault{Message: "the line is not JSON: " + strings.TrimPrefix(err.Error(), "json.decode: ")}
		}
		return s.call("map", fn, args, &out.Task, emits(out))
	})
}

// perOut makes a sink's function once for each task.
func perOut[K, V any](to sink[K, V]) sink[K, V] {
	var (
		last *mr.Out[K, V]
		emit func(key, value starlark.Value) error
	)
	return func(out *mr.Out[K, V]) func(key, value starlark.Value) error {
		if out != last {
			last, emit = out, to(out)
		}
		return emit
	}
}

func encoding(out *mr.Out[datum, datum]) func(key, value starlark.Value) error {
	keys, values := make(datum, 0, 64), make(datum, 0, 64)
	return func(key, value starlark.Value) (err error) {
		if keys, err = appendKey(keys[:0], key); err != nil {
			return err
		}
		if values, err = appendValue(values[:0], value, 0); err == nil {
			out.Emit(keys, values)
		}
		return err
	}
}

// reduced only sorts the pairs if there is no fn.
func (s *Script) reduced(in mr.Data[datum, datum], fn starlark.Callable, to sink[mr.Cells, mr.None]) results {
	emits, list, args := perOut(to), new(values), make(starlark.Tuple, 2)
	final := mr.Reduce(in, func(key datum, stream *mr.Values[datum], out *mr.Out[mr.Cells, mr.None]) (err error) {
		if args[0] = key.value(); fn != nil {
			args[1] = list.reset(s, stream)
			return s.call("reduce", fn, args, &out.Task, emits(out))
		}
		for err == nil && stream.Next() {
			var value starlark.Value
			if encoded := stream.Value(); len(encoded) > 0 {
				value = encoded.value()
			}
			err = emits(out)(args[0], value)
		}
		return err
	})
	if fn == nil {
		return final.Called("sort")
	}
	return final
}

func nameFile(emitted mr.Cells, out *mr.Out[string, string]) error {
	var texts []string
	for _, cell := range emitted.(*cells).values {
		switch text := cell.(type) {
		case starlark.String:
			texts = append(texts, string(text))
		case starlark.Bytes:
			texts = append(texts, string(text))
		}
	}
	if len(texts) != 2 || emitted.Len() != 2 {
		return errors.New("a script that writes files must emit(name, content), both strings")
	}
	out.Emit(texts[0], texts[1])
	return nil
}
