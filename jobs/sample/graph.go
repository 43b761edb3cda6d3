package sample

import (
	"math/bits"
	"math/rand/v2"
	"sort"
	"strconv"
)

const (
	linksPerNode = 10
	siteSize     = 50 // nodes that often link to each other
	danglingStep = 10 // one node in so many links to nothing
)

// graph draws each link by itself, so the lines are in no order and may repeat.
// Inside, a low number is a popular node; the numbers are scattered on the way out.
func graph(random *rand.Rand, size int64) func([]byte) []byte {
	nodes := nodesFilling(size)
	scatter := scatterer(random, nodes)
	return func(line []byte) []byte {
		from := random.Uint64N(nodes)
		if from%danglingStep == danglingStep-1 {
			from--
		}
		to := skewed(random, nodes)
		if random.IntN(3) == 0 {
			site := from - from%siteSize
			to = site + random.Uint64N(min(siteSize, nodes-site))
		}
		line = append(strconv.AppendUint(line, scatter(from), 10), ' ')
		return append(strconv.AppendUint(line, scatter(to), 10), '\n')
	}
}

// nodesFilling counts the nodes whose links take size bytes.
func nodesFilling(size int64) uint64 {
	const most = 1 << 30 // fits any int
	return uint64(max(2, sort.Search(most, func(n int) bool {
		// Each number is written, with a byte after it, at both ends of its share of links.
		written := 2 * int64(n)
		for power := int64(10); power < int64(n); power *= 10 {
			written += int64(n) - power
		}
		return 2*linksPerNode*written >= size
	})))
}

// scatterer returns a permutation of the numbers below n that needs no table.
func scatterer(random *rand.Rand, n uint64) func(uint64) uint64 {
	step, _ := bits.Mul64(n, 0x9e3779b97f4a7c15) // n over the golden ratio
	for gcd(step, n) != 1 {
		step++
	}
	offset := random.Uint64N(n)
	return func(number uint64) uint64 { return (number*step + offset) % n }
}

func gcd(a, b uint64) uint64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
