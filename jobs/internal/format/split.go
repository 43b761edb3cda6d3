// Package format turns files into records: it says what a map task reads, and
// reads it as batches of lines.
package format

import (
	"slices"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/blocks/split"
)

// packingRatio is a guess at how much a compressed file grows when unpacked.
const packingRatio = 4

// Extent is part of one file, holding whole records.
type Extent struct {
	File         string
	Offset, Size int64
	// Whole is set for a local file that is read from start to end.
	Whole bool
	// Blocks hold the extent of a file in the cluster.
	Blocks []block.Ref
	Policy place.Policy
}

// Split is what one map task reads.
type Split []Extent

// Size returns the split's bytes as they are stored.
func (s Split) Size() (size int64) {
	for _, e := range s {
		size += e.Size
	}
	return size
}

// PlainSize estimates the split's bytes once unpacked.
func (s Split) PlainSize() (size int64) {
	for _, e := range s {
		if split.CompressionOf(e.File) == split.Plain {
			size += e.Size
		} else {
			size += packingRatio * e.Size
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

// Content is all that decides the records of an extent in the cluster.
type Content struct {
	_           struct{} `cbor:",toarray"`
	Blocks      []block.Ref
	Compression split.Compression
	First       bool // a byte-order mark counts only at a file's start
}

// Content returns what the split holds, whatever its files are called.
func (s Split) Content() (content []Content) {
	for _, e := range s {
		content = append(content, Content{Blocks: e.Blocks, Compression: split.CompressionOf(e.File), First: e.Offset == 0})
	}
	return content
}

// Stored reports whether the split is made of blocks, as a cluster's must be.
func (s Split) Stored() bool {
	return len(s) > 0 && !slices.ContainsFunc(s, func(e Extent) bool {
		return len(e.Blocks) == 0 || !e.Policy.Valid() || !split.Manifest{Blocks: e.Blocks}.Valid()
	})
}

// StoredSplits returns the splits of a file in the cluster: one for each block,
// unless records or compression tie blocks together.
func StoredSplits(file string, manifest split.Manifest, policy place.Policy) (splits []Split) {
	var offset int64
	for _, run := range manifest.Splits(split.RuleFor(file, nil)) {
		size := split.SizeOf(run)
		splits = append(splits, Split{{File: file, Offset: offset, Size: size, Blocks: run, Policy: policy}})
		offset += size
	}
	return splits
}
