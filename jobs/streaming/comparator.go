package streaming

import (
	"bytes"

	"github.com/shoalmr/shoal/jobs/internal/ordered"
)

// A range's bytes start with one of these, in their order. Text counts as positive.
const missing, negative, zero, positive = 1, 2, 3, 4

// comparator returns bytes that sort as KeyFieldBasedComparator sorts keys.
func comparator(ranges []keyRange, separator []byte) func(dst, key []byte) []byte {
	return func(dst, key []byte) []byte {
		for _, r := range ranges {
			start := len(dst)
			if part, present := r.of(key, separator); !present {
				dst = append(dst, missing)
			} else if r.numeric {
				dst = appendNumber(dst, part)
			} else {
				dst = ordered.AppendBytes(append(dst, positive), part)
			}
			if r.reverse {
				invert(dst[start:])
			}
		}
		return dst
	}
}

// invert reverses the order of encodings that say where they end.
func invert(encoded []byte) {
	for i := range encoded {
		encoded[i] = ^encoded[i]
	}
}

// appendNumber takes a minus, digits and a fraction, of any length, off the start of a text. If
// there are none, it is zero.
func appendNumber(dst, text []byte) []byte {
	text, minus := bytes.CutPrefix(text, []byte("-"))
	whole, fraction := digits(text), []byte(nil)
	if rest, pointed := bytes.CutPrefix(text[len(whole):], []byte(".")); pointed {
		fraction = bytes.TrimRight(digits(rest), "0")
	}
	if whole = bytes.TrimLeft(whole, "0"); len(whole)+len(fraction) == 0 {
		return append(dst, zero)
	}
	sign := len(dst)
	dst = append(append(append(ordered.AppendUint(append(dst, positive), uint64(len(whole))), whole...), fraction...), 0)
	if minus {
		dst[sign] = negative
		invert(dst[sign+1:])
	}
	return dst
}

func digits(text []byte) []byte {
	for i, c := range text {
		if c < '0' || c > '9' {
			return text[:i]
		}
	}
	return text
}
