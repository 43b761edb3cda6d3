package split

import (
	"slices"

	"github.com/shoalmr/shoal/blocks/block"
)

// Manifest lists the blocks of a file.
type Manifest struct {
	_      struct{} `cbor:",toarray"`
	Rule   Rule
	Blocks []block.Ref
	// MidRecord lists, in order, the blocks whose last record goes on in the next.
	MidRecord []int
}

// Size returns the file's length.
func (m Manifest) Size() int64 { return SizeOf(m.Blocks) }

// Prefix returns the manifest of the first n blocks, to be added to. midRecord says
// that their last record may go on.
func (m Manifest) Prefix(n int, midRecord bool) Manifest {
	marked, _ := slices.BinarySearch(m.MidRecord, n-1)
	prefix := Manifest{Rule: m.Rule, Blocks: slices.Clone(m.Blocks[:n]), MidRecord: slices.Clone(m.MidRecord[:marked])}
	if midRecord {
		prefix.MidRecord = append(prefix.MidRecord, n-1)
	}
	return prefix
}

// SizeOf returns the total size of some blocks.
func SizeOf(blocks []block.Ref) (size int64) {
	for _, ref := range blocks {
		size += int64(ref.Size)
	}
	return size
}

// Valid reports whether the manifest could have been written by a Cutter.
func (m Manifest) Valid() bool {
	return slices.IsSorted(m.MidRecord) &&
		!slices.ContainsFunc(m.Blocks, func(ref block.Ref) bool { return !ref.Valid() })
}

// Splits returns the shortest runs of blocks that can each be read alone by a
// reader that needs the given rule. A file cut by another rule is one run.
func (m Manifest) Splits(rule Rule) (runs [][]block.Ref) {
	start := 0
	for i := range m.Blocks {
		_, continues := slices.BinarySearch(m.MidRecord, i)
		if i == len(m.Blocks)-1 || (rule == m.Rule || rule == Lines) && m.Rule != Anywhere && !continues {
			runs, start = append(runs, m.Blocks[start:i+1]), i+1
		}
	}
	return runs
}
