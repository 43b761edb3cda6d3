// Package format turns files into records: it says what a map task reads, and
// reads it as batches of records.
package format

import (
	"slices"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/blocks/rows"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/jobs/plan"
)

// packingRatio is a guess at how much a compressed file grows when unpacked.
const packingRatio = 4

// Extent is part of one file, holding whole records.
type Extent struct {
	File         string
	NameAt       int `cbor:",omitempty"` // where in File its name within the input's folder starts
	Ordinal      int `cbor:",omitempty"` // of the file, among the job's
	Offset, Size int64
	// Layout is set for a CSV file that has other extents too.
	Layout *rows.Layout `cbor:",omitempty"`
	// If Take is set, a task reads only so many of the extent's Records, after Skip.
	Skip, Take, Records int `cbor:",omitempty"`

	// Whole is set for a local file that is read from start to end, and Rough for an
	// extent of one that is yet to be moved to the ends of lines.
	Whole, Rough bool `cbor:"-"`
	// Saved is the local file that has the bytes of a stream.
	Saved string `cbor:"-"`

	// Blocks hold the extent of a file in the cluster, after Lead bytes. Its last record
	// may end in a block that is Borrowed from the next extent.
	Blocks   []block.Ref
	Lead     int64       `cbor:",omitempty"`
	Borrowed []block.Ref `cbor:",omitempty"`
	Policy   place.Policy
}

// weight is the extent's share of its file's stored bytes.
func (e Extent) weight() int64 {
	if e.Take == 0 {
		return e.Size
	}
	return e.upTo(e.Skip+e.Take) - e.upTo(e.Skip)
}

// upTo estimates the bytes of the extent's first records.
func (e Extent) upTo(records int) int64 {
	return int64(float64(e.Size) * float64(records) / float64(max(e.Records, 1)))
}

// Split is what one map task reads.
type Split []Extent

// Start returns where in its first file the split starts: about, if it was counted out in records.
func (s Split) Start() int64 { return s[0].Offset + s[0].upTo(s[0].Skip) }

// Size returns the split's bytes as they are stored.
func (s Split) Size() (size int64) {
	for _, e := range s {
		size += e.weight()
	}
	return size
}

// PlainSize estimates the split's bytes once unpacked.
func (s Split) PlainSize() (size int64) {
	for _, e := range s {
		if split.CompressionOf(e.File) == split.Plain {
			size += e.weight()
		} else {
			size += packingRatio * e.weight()
		}
	}
	return size
}

// Blocks counts the split's blocks; each extent of a local file is one.
func (s Split) Blocks() (n int) {
	for _, e := range s {
		n += max(len(e.Blocks), 1)
	}
	return n
}

// Content returns all that decides the records of a split in the cluster, and what a job uses beside.
func (s Split) Content(uses plan.Use) (content []Content) {
	for _, e := range s {
		c := Content{Extent: e, Compression: split.CompressionOf(e.File), First: e.Offset == 0}
		if c.Policy = (place.Policy{}); uses&plan.FileNames == 0 {
			c.File, c.NameAt = "", 0
		}
		if uses&plan.Random == 0 {
			c.Ordinal, c.Offset = 0, 0
		}
		content = append(content, c)
	}
	return content
}

// Content is an extent without what a job cannot tell of it.
type Content struct {
	Extent
	Compression split.Compression
	First       bool // a byte-order mark and a header are only at a file's start
}

// Stored reports whether the split is made of blocks, as a cluster's must be.
func (s Split) Stored() bool {
	return len(s) > 0 && !slices.ContainsFunc(s, func(e Extent) bool {
		return len(e.Blocks) == 0 && e.Size != 0 || !e.Policy.Valid() || !split.Manifest{Blocks: slices.Concat(e.Blocks, e.Borrowed)}.Valid() ||
			min(e.NameAt, e.Skip, e.Take) < 0 || e.Lead < 0 || e.Layout != nil && e.Layout.Skip < 0
	})
}
