package sample

import (
	"math/rand/v2"
	"strconv"
)

// skewed draws from 0 to n-1 by a power law: the lowest 1% come up a fifth of the time.
func skewed(random *rand.Rand, n uint64) uint64 {
	// Products round alike on every processor, which math.Pow does not promise.
	u := random.Float64()
	return uint64(u * u * u * float64(n))
}

func pick(random *rand.Rand, choices []string) string {
	return choices[random.IntN(len(choices))]
}

// appendAddress gives each number its own IPv4 address, far from its neighbours'.
func appendAddress(line []byte, number, salt uint32) []byte {
	address := (number + salt) * 0x9e3779b1 // odd, and so one to one
	for shift := 24; shift > 0; shift -= 8 {
		line = append(strconv.AppendUint(line, uint64(address>>shift&0xff), 10), '.')
	}
	return strconv.AppendUint(line, uint64(address&0xff), 10)
}

var agents = []string{
	"Mozilla/5.0 (Windows NT 10.0) AppleWebKit/537.36 (KHTML, like Gecko)",
	"Mozilla/5.0 (iPhone) AppleWebKit/605.1 (KHTML, like Gecko)",
	"Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Firefox/128.0",
	"Mozilla/5.0 (compatible; ExampleBot/2.1, like a crawler)",
}
