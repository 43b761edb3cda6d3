package star

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // for hosts that have no zones of their own

	"go.starlark.net/lib/json"
	starmath "go.starlark.net/lib/math"
	startime "go.starlark.net/lib/time"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// call is the arguments of a built-in function.
type call struct {
	name  string
	args  starlark.Tuple
	named []starlark.Tuple
}

// unpack takes names and variables in turn, as starlark.UnpackArgs does.
func (c call) unpack(pairs ...any) error {
	return starlark.UnpackArgs(c.name, c.args, c.named, pairs...)
}

type function func(call) (starlark.Value, error)

func builtin(name string, fn function) *starlark.Builtin {
	return starlark.NewBuiltin(name, func(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, named []starlark.Tuple) (starlark.Value, error) {
		return fn(call{name, args, named})
	})
}

func builtins(functions map[string]function) starlark.StringDict {
	members := starlark.StringDict{}
	for name, fn := range functions {
		members[name] = builtin(name, fn)
	}
	return members
}

func (s *Script) predeclared() starlark.StringDict {
	all := builtins(map[string]function{
		"sum": sum, "round": round, "param": s.param, "side_file": s.located(s.sideFile),
		"counter": s.located(s.inTask(s.counter)), "file_name": s.inTask(func(c call) (starlark.Value, error) { return starlark.String(s.task.FileName()), c.unpack() }),
	})
	all["emit"] = starlark.NewBuiltin("emit", s.emitted)
	all["json"], all["math"], all["time"], all["re"], all["random"] = json.Module, starmath.Module, startime.Module, s.reModule(), s.randomModule()
	startime.SetNow(s.thread, func() (time.Time, error) {
		return time.Time{}, errors.New("a job has no clock, as it must give the same result whenever it runs; pass the time in with -p")
	})
	return all
}

func errOutside(name string) error {
	return fmt.Errorf("%s works only within map, combine or reduce", name)
}

func (s *Script) inTask(fn function) function {
	return func(c call) (starlark.Value, error) {
		if s.task == nil {
			return nil, errOutside(c.name)
		}
		return fn(c)
	}
}

func (s *Script) located(fn function) function {
	return func(c call) (starlark.Value, error) {
		returned := false
		defer s.noteUnwinding(&returned)
		value, err := fn(c)
		returned = true
		return value, err
	}
}

func (s *Script) emitted(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, named []starlark.Tuple) (starlark.Value, error) {
	var value starlark.Value
	switch {
	case s.emit == nil:
		return nil, errOutside("emit")
	case len(args) == 0 || len(args) > 2 || len(named) > 0:
		return nil, errors.New("emit takes a key and a value, or one record; put more in a tuple")
	case len(args) == 2:
		value = args[1]
	}
	returned := false
	defer s.noteUnwinding(&returned)
	err := s.emit(args[0], value)
	returned = true
	return starlark.None, err
}

func (s *Script) counter(c call) (starlark.Value, error) {
	name, n := "", int64(1)
	err := c.unpack("name", &name, "n?", &n)
	if err == nil {
		s.task.Count(name, n)
	}
	return starlark.None, err
}

// param gives a parameter the type of its default.
func (s *Script) param(c call) (value starlark.Value, err error) {
	var name string
	if err := c.unpack("name", &name, "default?", &value); err != nil {
		return nil, err
	}
	given, ok := s.plan.LookupParam(name)
	if !ok && value == nil {
		return nil, fmt.Errorf("the job needs a parameter; add -p %s=VALUE", name)
	} else if !ok {
		return value, nil
	}
	var parsed starlark.Value = starlark.String(given)
	switch trimmed := strings.TrimSpace(given); value.(type) {
	case starlark.Int:
		n, failure := strconv.ParseInt(trimmed, 10, 64)
		parsed, err = starlark.MakeInt64(n), failure
	case starlark.Float:
		f, failure := strconv.ParseFloat(trimmed, 64)
		parsed, err = starlark.Float(f), failure
	case starlark.Bool:
		b, failure := strconv.ParseBool(trimmed)
		parsed, err = starlark.Bool(b), failure
	}
	if err != nil {
		return nil, fmt.Errorf("the parameter %s is %q, and must be of type %s, like its default", name, given, value.Type())
	}
	return parsed, nil
}

func (s *Script) sideFile(c call) (starlark.Value, error) {
	var name string
	if err := c.unpack("name", &name); err != nil {
		return nil, err
	}
	return starlark.String(s.plan.SideText(name)), nil
}

func sum(c call) (starlark.Value, error) {
	if len(c.args) == 1 && len(c.named) == 0 {
		if list, ok := c.args[0].(*values); ok {
			each := cursor{values: list}
			total := starlark.MakeInt64(each.sumInts())
			if !each.more() {
				return total, nil
			}
			return addAll(total, new(each))
		}
	}
	elements, total, err := sumArguments(c)
	if err != nil {
		return nil, err
	}
	return addAll(total, elements.Iterate())
}

func addAll(total starlark.Value, each starlark.Iterator) (_ starlark.Value, err error) {
	defer each.Done()
	var element starlark.Value
	for err == nil && each.Next(&element) {
		total, err = starlark.Binary(syntax.PLUS, total, element)
	}
	return total, err
}

func sumArguments(c call) (elements starlark.Iterable, start starlark.Value, err error) {
	start = starlark.MakeInt(0)
	err = c.unpack("iterable", &elements, "start?", &start)
	return elements, start, err
}

// number is an argument that may be an int or a float.
type number float64

func (n *number) Unpack(v starlark.Value) error {
	f, ok := starlark.AsFloat(v)
	if *n = number(f); !ok {
		return fmt.Errorf("got %s, want a number", v.Type())
	}
	return nil
}

// round is Python's: to an int, or to so many decimals in the number's own type, and a half to the even.
func round(c call) (starlark.Value, error) {
	const mostDigits = 400 // past any float's
	var x starlark.Value
	digits := math.MinInt // none
	if err := c.unpack("number", &x, "ndigits??", &digits); err != nil {
		return nil, err
	}
	f, isFloat := x.(starlark.Float)
	n, isInt := x.(starlark.Int)
	switch {
	case isInt && (digits >= 0 || digits == math.MinInt):
		return n, nil
	case isInt:
		return starlark.MakeBigInt(roundToTens(new(big.Rat).SetInt(n.BigInt()), min(-digits, mostDigits))), nil
	case !isFloat:
		return nil, fmt.Errorf("round: got %s, want a number", x.Type())
	case digits == math.MinInt:
		return starlark.NumberToInt(starlark.Float(math.RoundToEven(float64(f))))
	case math.IsNaN(float64(f)) || math.IsInf(float64(f), 0):
		return f, nil
	case digits < 0:
		return starlark.MakeBigInt(roundToTens(new(big.Rat).SetFloat64(float64(f)), min(-digits, mostDigits))).Float(), nil
	}
	rounded, err := strconv.ParseFloat(strconv.FormatFloat(float64(f), 'f', min(digits, mostDigits), 64), 64)
	return starlark.Float(rounded), err
}

// roundToTens returns the nearest number that ends in so many zeros.
func roundToTens(x *big.Rat, zeros int) *big.Int {
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(zeros)), nil)
	divisor := new(big.Int).Mul(x.Denom(), unit)
	units, rest := new(big.Int).DivMod(x.Num(), divisor, new(big.Int))
	if rest.Lsh(rest, 1).Cmp(divisor)+int(units.Bit(0)) > 0 {
		units.Add(units, big.NewInt(1))
	}
	return units.Mul(units, unit)
}
