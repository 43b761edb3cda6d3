package mr

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/shoalmr/shoal/jobs/internal/ordered"
)

// codec turns one type into bytes and back. Encodings sort as the values do. Each task
// makes its own encoder and decoder, which reuse their memory from call to call.
type codec[T any] struct {
	raw reflect.Kind // String or Slice for a type that is its own encoding
	layout
}

func codecFor[T any]() (c codec[T]) {
	if t := reflect.TypeFor[T](); t.Kind() == reflect.String || isBytes(t) {
		c.raw = t.Kind()
	} else {
		c.layout = layoutOf(t, nil)
	}
	return c
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

// as converts between types with the same layout in memory.
func as[To, From any](from From) To { return *(*To)(unsafe.Pointer(&from)) }

func (c codec[T]) encoder() func(T) []byte {
	switch {
	case c.raw == reflect.String:
		return as[func(T) []byte](func(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) })
	case c.raw == reflect.Slice:
		return as[func(T) []byte](func(b []byte) []byte { return b })
	case reflect.TypeFor[T]().Size() == 0:
		return func(T) []byte { return nil }
	}
	cell, encoded := new(T), make([]byte, 0, 16)
	return func(v T) []byte {
		*cell = v
		data := c.encode(encoded[:0], unsafe.Pointer(cell))
		if cap(data) > cap(encoded) {
			encoded = data
		}
		return data
	}
}

func (c codec[T]) decoder(strings *slab) func([]byte) T {
	switch {
	case c.raw == reflect.String:
		return as[func([]byte) T](strings.keep)
	case c.raw == reflect.Slice:
		return as[func([]byte) T](func(b []byte) []byte { return b[:len(b):len(b)] })
	case reflect.TypeFor[T]().Size() == 0:
		return func([]byte) (zero T) { return zero }
	}
	cell := new(T)
	return func(data []byte) T {
		c.decode(data, unsafe.Pointer(cell), strings)
		return *cell
	}
}

// layout encodes the value at a pointer so that more may follow it.
type layout struct {
	encode func(dst []byte, at unsafe.Pointer) []byte
	decode func(data []byte, at unsafe.Pointer, strings *slab) (rest []byte)
}

func scalar[T any](encode func([]byte, T) []byte, decode func([]byte) (T, []byte)) layout {
	return layout{
		func(dst []byte, at unsafe.Pointer) []byte { return encode(dst, *(*T)(at)) },
		func(data []byte, at unsafe.Pointer, _ *slab) (rest []byte) {
			*(*T)(at), rest = decode(data)
			return rest
		},
	}
}

func signed[T int | int8 | int16 | int32 | int64]() layout {
	return layout{
		func(dst []byte, at unsafe.Pointer) []byte { return ordered.AppendInt(dst, int64(*(*T)(at))) },
		func(data []byte, at unsafe.Pointer, _ *slab) []byte {
			n, rest := ordered.Int(data)
			*(*T)(at) = T(n)
			return rest
		},
	}
}

func unsigned[T uint | uint8 | uint16 | uint32 | uint64]() layout {
	return scalar(func(dst []byte, n T) []byte { return ordered.AppendUint(dst, uint64(n)) }, func(data []byte) (T, []byte) {
		n, rest := ordered.Int(data)
		return T(n), rest
	})
}

var scalars = map[reflect.Kind]layout{
	reflect.Bool: unsigned[uint8](),
	reflect.Int:  signed[int](), reflect.Int8: signed[int8](), reflect.Int16: signed[int16](), reflect.Int32: signed[int32](), reflect.Int64: signed[int64](),
	reflect.Uint: unsigned[uint](), reflect.Uint8: unsigned[uint8](), reflect.Uint16: unsigned[uint16](), reflect.Uint32: unsigned[uint32](), reflect.Uint64: unsigned[uint64](),
	reflect.Float64: scalar(ordered.AppendFloat, ordered.Float),
	reflect.Float32: scalar(func(dst []byte, f float32) []byte { return ordered.AppendFloat(dst, float64(f)) }, func(data []byte) (float32, []byte) {
		f, rest := ordered.Float(data)
		return float32(f), rest
	}),
	reflect.String: {
		func(dst []byte, at unsafe.Pointer) []byte { return ordered.AppendString(dst, *(*string)(at)) },
		func(data []byte, at unsafe.Pointer, strings *slab) []byte {
			text, rest := ordered.String(data)
			*(*string)(at) = strings.keep(text)
			return rest
		},
	},
}

// layoutOf fails the plan if the type is not supported. within lists the types around it.
func layoutOf(t reflect.Type, within []reflect.Type) layout {
	recursive := slices.Contains(within, t)
	within = append(within, t)
	switch kind := t.Kind(); {
	case recursive:
	case t == reflect.TypeFor[Row]():
		fail(errors.New("a Row cannot be a key or a value; pass on its Fields, or read the file into structs with mr.CSV"))
	case t.PkgPath() == "unique": // a copy of a handle, such as netip.Addr has, is another value
	case scalars[kind].encode != nil:
		return scalars[kind]
	case t.ConvertibleTo(timeType):
		return scalar(ordered.AppendTime, ordered.Time)
	case isBytes(t):
		return scalar(func(dst, b []byte) []byte { return ordered.AppendString(dst, as[string](b)) }, func(data []byte) ([]byte, []byte) {
			text, rest := ordered.String(data)
			return slices.Clone(text), rest
		})
	case kind == reflect.Struct:
		return structLayout(t, within)
	case kind == reflect.Array:
		return arrayLayout(t, layoutOf(t.Elem(), within))
	case kind == reflect.Slice:
		return sliceLayout(t, layoutOf(t.Elem(), within))
	case kind == reflect.Pointer:
		return pointerLayout(t, layoutOf(t.Elem(), within))
	}
	fail(fmt.Errorf("%v cannot be a key or a value, because of %v; use numbers, strings and times, or structs and slices of them that do not contain themselves", within[0], t))
	return layout{}
}

// slab makes strings by the thousand with one allocation. Its bytes are never
// overwritten, so the strings are safe to keep.
type slab struct {
	memory []byte
	used   int
}

const slabBytes = 32 << 10

func (s *slab) keep(data []byte) string {
	if len(data) >= len(s.memory)-s.used {
		s.memory, s.used = make([]byte, max(len(data)+1, slabBytes)), 0
	}
	kept := unsafe.String(&s.memory[s.used], copy(s.memory[s.used:], data))
	s.used += len(data)
	return kept
}
