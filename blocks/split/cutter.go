package split

import (
	"math"

	"github.com/shoalmr/shoal/blocks/block"
)

// DefaultBlockSize is the usual size of a block, and the largest target.
const DefaultBlockSize = block.MaxSize / 2

// gearWindow is how many bytes the rolling hash remembers.
const gearWindow = 64

// gear maps bytes to fixed random numbers (SplitMix64). Changing it would move
// every cut, so that equal files no longer shared their blocks.
var gear = func() (table [256]uint64) {
	for i := range table {
		z := uint64(i+1) * 0x9e3779b97f4a7c15
		z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
		z = (z ^ z>>27) * 0x94d049bb133111eb
		table[i] = z ^ z>>31
	}
	return table
}()

// Cutter finds the ends of a file's blocks. A rolling hash picks a place, which
// depends only on the bytes just before it, so an edit moves few cuts; the block
// then runs to the end of that record.
type Cutter struct {
	rule        Rule
	least, most int
	threshold   uint64

	scanned int
	hash    uint64
	picked  bool
}

// NewCutter returns a cutter for blocks of about the target size.
func NewCutter(rule Rule, target int) *Cutter {
	// Only the bytes past least are hashed: a quarter, on average.
	least := target - target/4
	return &Cutter{rule: rule, least: least, most: 2 * target, threshold: math.MaxUint64 / uint64(target-least+1)}
}

// Cut returns the size of the block at the start of pending, or 0 if it needs
// more bytes; the next call must then have the same start. midRecord is set when
// a record is too long for any block, and goes on in the next.
func (c *Cutter) Cut(pending []byte) (size int, midRecord bool) {
	pending = pending[:min(len(pending), block.MaxSize)]
	if !c.picked && !c.pick(pending) {
		return 0, false
	}
	size = c.scanned
	if c.rule == Lines {
		if end := FirstLineEnd(pending[c.scanned-1:]); end > 0 {
			size += end - 1
		} else if len(pending) < block.MaxSize {
			c.scanned = len(pending)
			return 0, false
		} else if size = LastLineEnd(pending); size == 0 {
			size, midRecord = len(pending), true
		}
	}
	c.scanned, c.hash, c.picked = 0, 0, false
	return size, midRecord
}

// pick rolls the hash over the new bytes, and reports whether it chose a place.
func (c *Cutter) pick(pending []byte) bool {
	if len(pending) < c.least {
		return false
	}
	i, hash, threshold := max(c.scanned, c.least-gearWindow), c.hash, c.threshold
	for ; i < c.least-1; i++ {
		hash = hash<<1 + gear[pending[i]]
	}
	for _, b := range pending[i:min(len(pending), c.most)] {
		hash = hash<<1 + gear[b]
		i++
		if hash <= threshold {
			c.picked = true
			break
		}
	}
	c.scanned, c.hash, c.picked = i, hash, c.picked || i == c.most
	return c.picked
}
