package mr

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"unsafe"
)

// codec turns one type into bytes and back. Encodings sort as the values do.
type codec[T any] struct {
	// encode returns the value's own bytes where it can, and else uses scratch.
	encode func(scratch *scratch, v T) []byte
	decode func(data []byte, strings *slab) T
	// appendText appends the value as it is printed.
	appendText func(dst []byte, v T) []byte
	// borrowed is set if a decoded value lives only as long as its data.
	borrowed bool
}

type scratch [16]byte

// codecFor fails the plan if T is not supported.
func codecFor[T any](p *Plan) codec[T] {
	for _, candidate := range codecs {
		if c, ok := candidate.(codec[T]); ok {
			return c
		}
	}
	p.Fail(fmt.Errorf("%v cannot be a key or a value; use string, []byte, int, int64, uint64, float64 or mr.None", reflect.TypeFor[T]()))
	return codec[T]{}
}

func (codec[T]) isCodec() {}

var codecs = []interface{ isCodec() }{
	codec[None]{
		encode:     func(*scratch, None) []byte { return nil },
		decode:     func([]byte, *slab) None { return None{} },
		appendText: func(dst []byte, _ None) []byte { return dst },
	},
	codec[[]byte]{
		encode:     func(_ *scratch, v []byte) []byte { return v },
		decode:     func(data []byte, _ *slab) []byte { return data },
		appendText: func(dst, v []byte) []byte { return append(dst, v...) },
		borrowed:   true,
	},
	codec[string]{
		encode:     func(_ *scratch, v string) []byte { return unsafe.Slice(unsafe.StringData(v), len(v)) },
		decode:     func(data []byte, strings *slab) string { return strings.keep(data) },
		appendText: func(dst []byte, v string) []byte { return append(dst, v...) },
	},
	signedCodec[int](),
	signedCodec[int64](),
	codec[uint64]{
		encode:     encodeWord,
		decode:     func(data []byte, _ *slab) uint64 { return binary.BigEndian.Uint64(data) },
		appendText: func(dst []byte, v uint64) []byte { return strconv.AppendUint(dst, v, 10) },
	},
	codec[float64]{
		encode: func(s *scratch, v float64) []byte {
			word := math.Float64bits(v)
			return encodeWord(s, word^(uint64(int64(word)>>63)|1<<63))
		},
		decode: func(data []byte, _ *slab) float64 {
			word := binary.BigEndian.Uint64(data)
			return math.Float64frombits(word ^ (uint64(int64(^word)>>63) | 1<<63))
		},
		appendText: func(dst []byte, v float64) []byte { return strconv.AppendFloat(dst, v, 'g', -1, 64) },
	},
}

func encodeWord(s *scratch, word uint64) []byte { return binary.BigEndian.AppendUint64(s[:0], word) }

// Most integers are small counts, which take one byte. The others take nine,
// led by a byte that sorts below or above all of those.
const (
	negativeMark = 0
	largeMark    = 0xff
)

func signedCodec[T int | int64]() codec[T] {
	return codec[T]{
		encode: func(s *scratch, v T) []byte {
			switch {
			case v < 0:
				s[0] = negativeMark
			case v < largeMark-1:
				s[0] = byte(v + 1)
				return s[:1]
			default:
				s[0] = largeMark
			}
			return binary.BigEndian.AppendUint64(s[:1], uint64(v))
		},
		decode: func(data []byte, _ *slab) T {
			if len(data) == 1 {
				return T(data[0]) - 1
			}
			return T(binary.BigEndian.Uint64(data[1:]))
		},
		appendText: func(dst []byte, v T) []byte { return strconv.AppendInt(dst, int64(v), 10) },
	}
}

// slab makes strings by the thousand with one allocation. Its bytes are never
// overwritten, so the strings are safe to keep.
type slab struct{ free []byte }

const slabBytes = 64 << 10

func (s *slab) keep(data []byte) string {
	if len(data) > len(s.free) {
		s.free = make([]byte, max(len(data), slabBytes))
	}
	kept := unsafe.String(unsafe.SliceData(s.free), copy(s.free, data))
	s.free = s.free[len(data):]
	return kept
}
