package builtin

import (
	"encoding/binary"
	"math/bits"

	"github.com/shoalmr/shoal/jobs/mr"
)

func wordCount(p *mr.Plan) {
	mr.Fold(mr.Map(p.Text(0), emitWords), mr.Sum[int64]).Write()
}

// stripe is how many bytes are classified at once, a bit for each.
const stripe = 64

// emitWords finds words by the places where white space starts and stops,
// without a branch for each byte. text ends with white space, as a batch does.
func emitWords(text []byte, out *mr.Out[[]byte, int64]) error {
	var edges [4096 + stripe]int // starts and ends of words, in turn
	found, spaceBefore := 0, uint64(1)
	for at := 0; at < len(text); at += stripe {
		spaces := spaceBits(text[at:])
		for changes := spaces ^ (spaces<<1 | spaceBefore); changes != 0; changes &= changes - 1 {
			edges[found] = at + bits.TrailingZeros64(changes)
			found++
		}
		spaceBefore = spaces >> (stripe - 1)
		if found < len(edges)-stripe && at+stripe < len(text) {
			continue
		}
		for i := 0; i+1 < found; i += 2 {
			out.Emit(text[edges[i]:edges[i+1]], 1)
		}
		edges[0], found = edges[found&^1%len(edges)], found&1
	}
	return nil
}

// spaceBits sets bit i if text[i] is ASCII white space, or past the end.
func spaceBits(text []byte) (spaces uint64) {
	if len(text) < stripe {
		var padded [stripe]byte
		n := copy(padded[:], text)
		return spaceBits(padded[:]) | ^uint64(0)<<n
	}
	s := (*[stripe]byte)(text)
	return spaceByte(s[0:]) | spaceByte(s[8:])<<8 | spaceByte(s[16:])<<16 | spaceByte(s[24:])<<24 |
		spaceByte(s[32:])<<32 | spaceByte(s[40:])<<40 | spaceByte(s[48:])<<48 | spaceByte(s[56:])<<56
}

// Constants for working on the eight bytes of a word at once.
const (
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

// spaceByte is spaceBits for eight bytes. With its top bit cleared, a byte plus
// 0x80-n has that bit set if it is at least n.
func spaceByte(text []byte) uint64 {
	word := binary.LittleEndian.Uint64(text)
	low := word &^ highBits
	control := (low + (0x80-'\t')*eachByte) ^ (low + (0x80-'\r'-1)*eachByte)
	blank := highBits - (low ^ ' '*eachByte)
	const gatherHighBits = 0x0002040810204081
	return (control | blank) &^ word & highBits * gatherHighBits >> 56
}
