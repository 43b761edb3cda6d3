package mr

import (
	"bytes"
	"fmt"
	"reflect"
	"unsafe"
)

// In a slice, each element follows a mark. A pointer is a slice of up to one.
const endMark, elementMark = 0, 1

type member struct {
	layout
	offset uintptr
}

func structLayout(t reflect.Type, within []reflect.Type) layout {
	var members []member
	for field := range t.Fields() {
		l := layoutOf(field.Type, within)
		if tag := field.Tag.Get("mr"); tag == "desc" {
			l = descending(l, field.Type.Kind())
		} else if tag != "" {
			fail(fmt.Errorf(`the field %s has the tag mr:%q; the only one is mr:"desc"`, field.Name, tag))
		}
		members = append(members, member{l, field.Offset})
	}
	return layout{
		func(dst []byte, at unsafe.Pointer) []byte {
			for i := range members {
				dst = members[i].encode(dst, unsafe.Add(at, members[i].offset))
			}
			return dst
		},
		func(data []byte, at unsafe.Pointer, strings *slab) []byte {
			for i := range members {
				data = members[i].decode(data, unsafe.Add(at, members[i].offset), strings)
			}
			return data
		},
	}
}

func invert(data []byte) {
	for i := range data {
		data[i] = ^data[i]
	}
}

func descending(l layout, kind reflect.Kind) layout {
	return layout{
		func(dst []byte, at unsafe.Pointer) []byte {
			longer := l.encode(dst, at)
			invert(longer[len(dst):])
			return longer
		},
		func(data []byte, at unsafe.Pointer, strings *slab) []byte {
			upright := strings.keep(data[:reach(data, kind)]) // a copy that nothing else sees
			copied := unsafe.Slice(unsafe.StringData(upright), len(upright))
			invert(copied)
			return data[len(copied)-len(l.decode(copied, at, strings)):]
		},
	}
}

// reach bounds the length of the inverted encoding that data starts with. To copy all that
// follows would take quadratic time in a long slice.
func reach(data []byte, kind reflect.Kind) int {
	const invertedEnding, longestNumber = "\xff\xfe", 9
	switch {
	case kind == reflect.String:
		return bytes.Index(data, []byte(invertedEnding)) + len(invertedEnding)
	case scalars[kind].encode != nil:
		return min(len(data), longestNumber)
	}
	return len(data)
}

func arrayLayout(t reflect.Type, element layout) layout {
	n, size := t.Len(), int(t.Elem().Size())
	return layout{
		func(dst []byte, at unsafe.Pointer) []byte {
			for i := range n {
				dst = element.encode(dst, unsafe.Add(at, i*size))
			}
			return dst
		},
		func(data []byte, at unsafe.Pointer, strings *slab) []byte {
			for i := range n {
				data = element.decode(data, unsafe.Add(at, i*size), strings)
			}
			return data
		},
	}
}

func sliceLayout(t reflect.Type, element layout) layout {
	size := int(t.Elem().Size())
	return layout{
		func(dst []byte, at unsafe.Pointer) []byte {
			elements := *(*[]None)(at)
			for i := range elements {
				dst = element.encode(append(dst, elementMark), unsafe.Add(unsafe.Pointer(unsafe.SliceData(elements)), i*size))
			}
			return append(dst, endMark)
		},
		func(data []byte, at unsafe.Pointer, strings *slab) []byte {
			slice := reflect.NewAt(t, at).Elem()
			slice.SetZero()
			for n := 0; data[0] == elementMark; n++ {
				if n == slice.Cap() {
					slice.Grow(max(n, 4))
				}
				slice.SetLen(n + 1)
				data = element.decode(data[1:], unsafe.Add(slice.UnsafePointer(), n*size), strings)
			}
			return data[1:]
		},
	}
}

func pointerLayout(t reflect.Type, element layout) layout {
	return layout{
		func(dst []byte, at unsafe.Pointer) []byte {
			if target := *(*unsafe.Pointer)(at); target != nil {
				return element.encode(append(dst, elementMark), target)
			}
			return append(dst, endMark)
		},
		func(data []byte, at unsafe.Pointer, strings *slab) []byte {
			target := (*unsafe.Pointer)(at)
			if *target = nil; data[0] == endMark {
				return data[1:]
			}
			*target = reflect.New(t.Elem()).UnsafePointer()
			return element.decode(data[1:], *target, strings)
		},
	}
}
