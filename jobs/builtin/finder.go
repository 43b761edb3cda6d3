package builtin

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// surveyBytes of each batch are counted to learn which bytes are rare in it.
const surveyBytes = 2 << 10

// finder finds the places in a batch where one of some literals starts.
type finder struct {
	searches  []search
	folds     bool
	lowered   []byte
	frequency [256]int
	// everywhere is set when the literals cannot rule anything out.
	everywhere bool
}

// search looks for one literal, by way of its rarest byte.
type search struct {
	literal
	text  []byte
	rare  int // index into the literal
	found int // the last result
}

func newFinder(literals []literal) *finder {
	f := &finder{}
	for _, l := range literals {
		f.searches, f.folds = append(f.searches, search{literal: l}), f.folds || l.folded
	}
	return f
}

func (f *finder) start(text []byte) {
	// The Kelvin sign and the long s are cases of k and s.
	f.everywhere = len(f.searches) == 0 || f.folds && (bytes.Contains(text, []byte("\u212a")) || bytes.Contains(text, []byte("\u017f")))
	if f.everywhere {
		return
	}
	surveyed := text
	if f.folds {
		f.lowered = lowerASCII(f.lowered[:0], text)
		surveyed = f.lowered
	}
	for _, b := range surveyed[:min(len(text), surveyBytes)] {
		f.frequency[b]++
	}
	for i := range f.searches {
		s := &f.searches[i]
		if s.text, s.found = text, -1; s.folded {
			s.text = f.lowered
		}
		for j := range len(s.literal.text) {
			if f.frequency[s.literal.text[j]] < f.frequency[s.literal.text[s.rare]] {
				s.rare = j
			}
		}
	}
}

// next returns the first place at or after from that may be part of a match, or
// the length of the text.
func (f *finder) next(from int) int {
	if f.everywhere {
		return from
	}
	first := len(f.searches[0].text)
	for i := range f.searches {
		s := &f.searches[i]
		if s.found < from {
			s.found = s.find(from)
		}
		first = min(first, s.found)
	}
	return first
}

func (s *search) find(from int) int {
	wanted := s.literal.text
	for start, misses := from, 0; start+len(wanted) <= len(s.text); start++ {
		// When even the rarest byte is everywhere, a plain search is faster.
		if misses++; misses > 16+(start-from)/8 {
			if i := bytes.Index(s.text[start:], []byte(wanted)); i >= 0 {
				return start + i
			}
			break
		}
		i := bytes.IndexByte(s.text[start+s.rare:], wanted[s.rare])
		if start += i; i < 0 || start+len(wanted) > len(s.text) {
			break
		}
		if s.text[start] == wanted[0] && string(s.text[start:start+len(wanted)]) == wanted {
			return start
		}
	}
	return len(s.text)
}

// lowerASCII appends text with A to Z in lower case, and every other byte as it is.
func lowerASCII(dst, text []byte) []byte {
	size := len(text)
	dst = append(slices.Grow(dst, size+8), text...)[:size+8]
	for at := 0; at < size; at += 8 {
		word := binary.LittleEndian.Uint64(dst[at:])
		low := word &^ highBits
		upper := ((low + (0x80-'A')*eachByte) ^ (low + (0x80-'Z'-1)*eachByte)) &^ word & highBits
		binary.LittleEndian.PutUint64(dst[at:], word|upper>>2)
	}
	return dst[:size]
}
