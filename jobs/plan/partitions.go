package plan

import "math/bits"

// Left to the plan, a partition gets about as much input as sorts fastest, up
// to a number of partitions past which a map's segments would be too small.
const (
	SortedPerPartition  = 8 << 20
	GroupedPerPartition = 16 << 20

	manyPartitions   = 256
	hugePerPartition = 256 << 20
	mostPartitions   = 2048
)

// Partitions returns how many a shuffle has, if each is meant for so many bytes of the input.
func (s Shape) Partitions(perPartition int64) int {
	if s.Reducers != 0 {
		return s.Reducers
	}
	bytes := s.Total().Bytes
	n := min(bytes/perPartition+1, manyPartitions)
	return int(min(max(n, bytes/hugePerPartition), mostPartitions))
}

// HashedPartitions rounds up to a power of two, so that the maps' results stay of use
// while the input grows.
func (s Shape) HashedPartitions(perPartition int64) int {
	if s.Reducers != 0 {
		return s.Reducers
	}
	return 1 << bits.Len(uint(s.Partitions(perPartition)-1))
}
