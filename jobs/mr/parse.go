package mr

import (
	"encoding"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

var timeType = reflect.TypeFor[time.Time]()

// parser sets a value from the text of a parameter or of a CSV field.
type parser func(into reflect.Value, text string) error

func parserOf(t reflect.Type) parser {
	switch zero := reflect.Zero(t); {
	case t == timeType:
		return parsing("a time such as 2027-01-31 or 2027-01-31T14:30:00Z", parseTime, func(v reflect.Value, at time.Time) { *v.Addr().Interface().(*time.Time) = at })
	case t == reflect.TypeFor[time.Duration]():
		return parsing("a time such as 30s", time.ParseDuration, func(v reflect.Value, d time.Duration) { v.SetInt(int64(d)) })
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return func(v reflect.Value, text string) error {
			return v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text))
		}
	case t.Kind() == reflect.String:
		return func(v reflect.Value, text string) error { v.SetString(text); return nil }
	case t.Kind() == reflect.Bool:
		return parsing("true or false", func(text string) (bool, error) { return strconv.ParseBool(strings.ToLower(text)) }, reflect.Value.SetBool)
	case zero.CanInt():
		return parsing("a whole number that fits "+t.String(), func(text string) (int64, error) { return strconv.ParseInt(text, 10, t.Bits()) }, reflect.Value.SetInt)
	case zero.CanUint():
		return parsing("a whole number that fits "+t.String(), func(text string) (uint64, error) { return strconv.ParseUint(text, 10, t.Bits()) }, reflect.Value.SetUint)
	case zero.CanFloat():
		return parsing("a number such as 1234.5", func(text string) (float64, error) { return strconv.ParseFloat(text, t.Bits()) }, reflect.Value.SetFloat)
	case t.Kind() == reflect.Pointer:
		parse := parserOf(t.Elem())
		return func(v reflect.Value, text string) error {
			if strings.TrimSpace(text) == "" {
				return nil
			}
			v.Set(reflect.New(t.Elem()))
			return parse(v.Elem(), text)
		}
	}
	fail(fmt.Errorf("%v cannot be read from text; use a string, number, boolean or time", t))
	return nil
}

func parsing[T any](wanted string, parse func(string) (T, error), set func(reflect.Value, T)) parser {
	return func(v reflect.Value, text string) error {
		value, err := parse(strings.TrimSpace(text))
		if err != nil {
			return fmt.Errorf("%s is not %s", kernel.Quote(text), wanted)
		}
		set(v, value)
		return nil
	}
}

// timeLayouts leave out those in which day and month could be taken for each other.
var timeLayouts = func() (layouts []string) {
	for _, day := range []string{"2006-1-2", "2006/1/2", "2 Jan 2006", "2-Jan-2006", "2 January 2006", "Jan 2, 2006", "January 2, 2006"} {
		for _, clock := range []string{"T15:04:05Z07:00", "", " 15:04:05", "T15:04:05", " 15:04:05Z07:00", " 15:04", "T15:04"} {
			layouts = append(layouts, day+clock)
		}
	}
	return layouts
}()

func parseTime(text string) (at time.Time, err error) {
	for _, layout := range timeLayouts {
		if at, err = time.Parse(layout, text); err == nil {
			break
		}
	}
	return at, err
}
