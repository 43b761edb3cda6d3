package split

import (
	"math"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/rows"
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

	ends    rows.Scanner
	scanned int
	hash    uint64
	picked  bool
}

// NewCutter returns a cutter for blocks of about the target size. head is the start of
// the file, unless cutting begins later.
func NewCutter(rule Rule, target int, head []byte) *Cutter {
	// Only the bytes past least are hashed: a quarter, on average.
	least := target - target/4
	c := &Cutter{rule: rule, ends: rule.Scanner(), least: least, most: 2 * target, threshold: math.MaxUint64 / uint64(target-least+1)}
	c.ends.SkipMark(head)
	return c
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
	if c.rule != Anywhere {
		if size = c.ends.Next(pending, c.scanned); size == 0 && len(pending) < block.MaxSize {
			return 0, false
		} else if size == 0 {
			size, midRecord = c.cutBack(pending)
		}
	}
	c.ends, c.scanned, c.hash, c.picked = c.rule.Scanner(), 0, 0, false
	return size, midRecord
}

// cutBack ends a block before a record that does not fit in it. If there is none
// before, a CSV file is cut by lines from here on.
func (c *Cutter) cutBack(pending []byte) (size int, midRecord bool) {
	ends := c.rule.Scanner()
	ends.SkipMark(pending)
	if size = ends.Last(pending); size == 0 {
		c.rule, size = Lines, rows.LastLineEnd(pending)
	}
	if size == 0 {
		return len(pending), true
	}
	return size, false
}

// Finish returns the rule that all the cuts have kept, given the bytes that are left. If
// those end within quotes, what is appended later cannot be cut by rows.
func (c *Cutter) Finish(last []byte) Rule {
	if c.ends.Quoted(last) {
		return Lines
	}
	return c.rule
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
