// Package ordered encodes values as bytes that sort as the values do, and that say
// where they end. It imports only the standard library.
package ordered

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strings"
	"time"
	"unsafe"
)

// An integer's first byte is the integer itself if that is small, as most counts are.
// The eight values below those and the eight above say how many bytes follow.
const zero, small = 8, 240

// AppendUint appends an unsigned integer.
func AppendUint(dst []byte, n uint64) []byte {
	if n < small {
		return append(dst, zero+byte(n))
	}
	size := (bits.Len64(n) + 7) / 8
	return appendLow(append(dst, byte(zero+small-1+size)), n, size)
}

// AppendInt appends an integer.
func AppendInt(dst []byte, n int64) []byte {
	if n >= 0 {
		return AppendUint(dst, uint64(n))
	}
	size := max((bits.Len64(uint64(^n))+7)/8, 1)
	return appendLow(append(dst, byte(zero-size)), uint64(n), size)
}

func appendLow(dst []byte, n uint64, size int) []byte {
	return binary.BigEndian.AppendUint64(dst, n<<(64-8*size))[:len(dst)+size]
}

// Int takes an integer off data. An unsigned one is its conversion.
func Int(data []byte) (n int64, rest []byte) {
	size := int(data[0]) - (zero + small - 1)
	if data[0] < zero {
		n, size = -1, zero-int(data[0])
	} else if size <= 0 {
		return int64(data[0] - zero), data[1:]
	}
	for _, b := range data[1 : 1+size] {
		n = n<<8 | int64(b)
	}
	return n, data[1+size:]
}

// AppendFloat appends a number. The two zeros are one, as they are equal, and so are all NaNs.
func AppendFloat(dst []byte, f float64) []byte {
	word := math.Float64bits(f)
	if f == 0 {
		word = 0
	} else if math.IsNaN(f) {
		word = math.Float64bits(math.NaN())
	}
	return binary.BigEndian.AppendUint64(dst, word^(uint64(int64(word)>>63)|1<<63))
}

// Float takes a number off data.
func Float(data []byte) (f float64, rest []byte) {
	word := binary.BigEndian.Uint64(data)
	return math.Float64frombits(word ^ (uint64(int64(^word)>>63) | 1<<63)), data[8:]
}

// A string ends with a zero byte and then ending; a zero within it is followed by escape.
const ending, escape = "\x00\x01", "\x00\xff"

// AppendString appends any bytes.
func AppendString(dst []byte, s string) []byte {
	if strings.IndexByte(s, 0) >= 0 {
		s = strings.ReplaceAll(s, "\x00", escape)
	}
	return append(append(dst, s...), ending...)
}

// AppendBytes is AppendString for a slice.
func AppendBytes(dst, s []byte) []byte {
	return AppendString(dst, unsafe.String(unsafe.SliceData(s), len(s)))
}

// HasString reports whether String can take one off data.
func HasString(data []byte) bool { return bytes.Contains(data, []byte(ending)) }

// String takes a string off data, whose memory it may share.
func String(data []byte) (s, rest []byte) {
	end := bytes.IndexByte(data, 0)
	if data[end+1] == ending[1] {
		return data[:end], data[end+len(ending):]
	}
	s, rest, _ = bytes.Cut(data, []byte(ending))
	return bytes.ReplaceAll(s, []byte(escape), []byte{0}), rest
}

// AppendTime appends an instant, without its zone.
func AppendTime(dst []byte, t time.Time) []byte {
	return AppendInt(AppendInt(dst, t.Unix()), int64(t.Nanosecond()))
}

// Time takes an instant off data.
func Time(data []byte) (t time.Time, rest []byte) {
	seconds, rest := Int(data)
	nanoseconds, rest := Int(rest)
	return time.Unix(seconds, nanoseconds).UTC(), rest
}
