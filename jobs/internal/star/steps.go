package star

import (
	"errors"
	"fmt"
	"strings"

	"go.starlark.net/lib/json"
	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/plan"
)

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
