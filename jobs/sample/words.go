package sample

import "math/rand/v2"

func words(random *rand.Rand, _ int64) func([]byte) []byte {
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
