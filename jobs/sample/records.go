package sample

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"slices"
)

func records(random *rand.Rand, _ int64) func([]byte) []byte {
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
