package star

import (
	"errors"
	"math"

	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"
)

// randomModule is the part of Python's that simulations need, on each record's own stream.
func (s *Script) randomModule() *starlarkstruct.Module {
	// of makes a distribution that has two numbers for parameters.
	of := func(first, second string, a, b number, draw func(a, b float64) float64) function {
		return func(c call) (starlark.Value, error) {
			a, b := a, b
			err := c.unpack(first, &a, second, &b)
			return starlark.Float(draw(float64(a), float64(b))), err
		}
	}
	functions := map[string]function{
		"random": func(c call) (starlark.Value, error) { return starlark.Float(s.task.Rand().Float64()), c.unpack() },
		// The conversions keep some processors from fusing the operations, and so rounding otherwise.
		"uniform": of("a", "b", 0, 0, func(a, b float64) float64 { return a + float64((b-a)*s.task.Rand().Float64()) }),
		"gauss":   of("mu?", "sigma?", 0, 1, func(mu, sigma float64) float64 { return mu + float64(sigma*s.task.Rand().NormFloat64()) }),
		"expovariate": func(c call) (starlark.Value, error) {
			rate := number(1)
			err := c.unpack("lambd?", &rate)
			return starlark.Float(s.task.Rand().ExpFloat64() / float64(rate)), err
		},
		"randint": s.randomInt, "choice": s.choice, "shuffle": s.shuffle,
	}
	for name, fn := range functions {
		functions[name] = s.inTask(fn)
	}
	return &starlarkstruct.Module{Name: "random", Members: builtins(functions)}
}

func (s *Script) randomInt(c call) (starlark.Value, error) {
	var least, most int64
	if err := c.unpack("a", &least, "b", &most); err != nil {
		return nil, err
	} else if most < least || uint64(most-least) == math.MaxUint64 {
		return nil, errors.New("randint: the range is empty, or too wide")
	}
	return starlark.MakeInt64(least + int64(s.task.Rand().Uint64N(uint64(most-least)+1))), nil
}

func (s *Script) choice(c call) (starlark.Value, error) {
	var from starlark.Indexable
	if err := c.unpack("seq", &from); err != nil {
		return nil, err
	} else if from.Len() == 0 {
		return nil, errors.New("choice: there is nothing to choose from")
	}
	return from.Index(s.task.Rand().IntN(from.Len())), nil
}

func (s *Script) shuffle(c call) (starlark.Value, error) {
	var list *starlark.List
	err := c.unpack("x", &list)
	if err == nil {
		s.task.Rand().Shuffle(list.Len(), func(i, j int) {
			a, b := list.Index(i), list.Index(j)
			if err == nil {
				err = errors.Join(list.SetIndex(i, b), list.SetIndex(j, a))
			}
		})
	}
	return starlark.None, err
}
