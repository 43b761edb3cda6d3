// Package sample makes data to try jobs on. The same kind, size and seed always
// give the same bytes.
package sample

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
)

// Kind is a kind of data.
type Kind struct {
	Name    string
	Summary string
	// lines returns the function that appends each next line.
	lines func(*rand.Rand) func([]byte) []byte
}

// Kinds lists the kinds of data.
var Kinds = []Kind{
	{"words", "lines of made-up words, a few common and most rare, as in real text", words},
	{"records", "lines of 100 bytes that start with a random 10-byte key, for sorting", records},
}

// Reader yields whole lines, up to a size.
type Reader struct {
	appendLine func([]byte) []byte
	left       int64
	buffer     []byte
	unread     []byte
}

// New returns up to size bytes of the named kind of data.
func New(kind string, size int64, seed uint64) (*Reader, error) {
	var names []string
	for _, k := range Kinds {
		if k.Name == kind {
			return &Reader{appendLine: k.lines(rand.New(rand.NewPCG(seed, 0))), left: size}, nil
		}
		names = append(names, k.Name)
	}
	return nil, fmt.Errorf("there is no kind of data called %q; choose from %s", kind, strings.Join(names, ", "))
}

func (r *Reader) Read(p []byte) (int, error) {
	const batch = 256 << 10
	if len(r.unread) == 0 {
		for r.buffer = r.buffer[:0]; len(r.buffer) < batch && r.left > 0; {
			longer := r.appendLine(r.buffer)
			if r.left -= int64(len(longer) - len(r.buffer)); r.left >= 0 {
				r.buffer = longer
			}
		}
		if r.unread = r.buffer; len(r.unread) == 0 {
			return 0, io.EOF
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func words(random *rand.Rand) func([]byte) []byte {
	const (
		consonants, vowels = "tnsrldmkpbvghzfw", "aeio"
		rankBits           = 19
	)
	return func(line []byte) []byte {
		for range 4 + random.IntN(12) {
			// Each doubling of rank is as likely as the next, which is Zipf's law.
			octave := uint64(4) << random.IntN(rankBits-2)
			for rank := octave + random.Uint64N(octave) - 3; rank > 0; rank /= uint64(len(consonants) * len(vowels)) {
				line = append(line, consonants[rank%16], vowels[(rank/16+rank)%4])
			}
			line = append(line, ' ')
		}
		line[len(line)-1] = '\n'
		return line
	}
}

func records(random *rand.Rand) func([]byte) []byte {
	const keySize, size = 10, 100
	var number uint64
	return func(line []byte) []byte {
		line = slices.Grow(line, size)
		end := len(line) + size - 1
		for range keySize {
			line = append(line, byte('!'+random.IntN('~'-'!'+1)))
		}
		var raw [8]byte
		binary.BigEndian.PutUint64(raw[:], number)
		line = append(hex.AppendEncode(append(line, ' '), raw[:]), ' ')
		number++
		for filler := random.Uint64(); len(line) < end; filler = filler>>4 | filler<<60 {
			letter := 'a' + byte(filler%16)
			line = append(line, letter, letter, letter, letter, letter)
		}
		return append(line[:end], '\n')
	}
}
