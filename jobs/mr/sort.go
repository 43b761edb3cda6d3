package mr

import (
	"encoding/binary"
	"reflect"
	"slices"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

const (
	// sampleBytes is how much is read of each sampled split.
	sampleBytes = 64 << 10
	// Sampling every split, up to sampledSplits, suits input that is already in some order.
	sampledSplits = 4096
	// A sample has one to two times sampleKeys for each partition that it stands for.
	sampleKeys    = 64
	sampledShares = 128 // at most
	// A bound need not be a whole key.
	maxBound      = 4 << 10
	maxSampleSize = 8 << 20
)

// A sample's key starts with a tag, so that the totals sort ahead of the keys.
const (
	totalTag = iota
	keyTag
)

// Sort orders the pairs by key across all parts, keeping equal keys in the order
// of the input. Parts get even shares by sampling, and a very common key is
// spread over several.
func Sort[K, V any](in Data[K, V]) Data[K, V] {
	in.unpartitioned("Sort")
	c, partitions, maps := pairCodecFor[K, V](), in.plan.shape().Partitions(plan.SortedPerPartition), in
	if partitions > 1 {
		maps.stage.Positional = true
		maps.stage.Broadcasts = append(slices.Clone(in.stage.Broadcasts), chooseBounds(in, c, partitions))
	}
	sorted := maps.shuffle(partitions, func(t *task) {
		var bounds [][]byte
		if partitions > 1 {
			for key := range t.broadcast(len(maps.stage.Broadcasts) - 1) {
				bounds = append(bounds, key)
			}
		}
		ranges, emitted := kernel.NewRanges(bounds), int64(0)
		c.encoded(t, in, func(key, value []byte) {
			partition, last := ranges.Find(key)
			if own := last - partition - 1; own > 0 { // partitions between equal bounds
				step := min(emitted*int64(own)/max(t.SplitSize, 1), int64(own)-1)
				partition += 1 + share(int64(t.Index)*int64(own)+step, int64(maps.stage.Tasks)*int64(own), own)
			}
			emitted += int64(len(key) + len(value) + 1)
			t.Shuffle.Add(partition, key, value)
		})
	})
	result := then(sorted, "sort", func(t *task, out *Out[K, V]) { c.decoded(t, 0, out.emit) })
	result.lines = isText[K]() && reflect.TypeFor[V]() == reflect.TypeFor[None]()
	return result
}

// share returns which of n even shares a place in the input falls in. A later
// place never gets an earlier share, so order is kept.
func share(place, places int64, n int) int { return int(place * int64(n) / places) }

// chooseBounds adds the stages that sample in and pick bounds, and returns the last.
func chooseBounds[K, V any](in Data[K, V], c pairCodec[K, V], partitions int) (stage int) {
	sampling := flow{plan: in.plan, stage: in.stage} // its steps count when they run again
	sampling.stage.Name, sampling.stage.Positional = "sample", true
	if in.stage.Reads == plan.Splits {
		sampling.stage.Reads, sampling.stage.Tasks = plan.Samples, min(in.stage.Tasks, sampledSplits)
	}
	choosing := sampling.shuffle(1, func(t *task) {
		// A split's start stands for it only if it is not much more than a partition.
		even := in.plan.program.Plan.Shape.Total().Bytes / int64(partitions)
		t.sampling = in.stage.Reads == plan.Splits && t.SplitSize <= 2*even
		s := sample{most: 2 * sampleKeys * int(min(max(t.SplitSize/max(even, 1), 1), sampledShares))}
		c.encoded(t, in, s.add)
		s.send(t)
	})
	choosing.stage.Name, choosing.stage.Positional = "bounds", true
	return choosing.shuffle(1, func(t *task) { pickBounds(t, partitions) }).stage.From[0]
}

// sample is some of a task's keys, each weighted by the bytes that it stands for.
type sample struct {
	keys    []string
	kept    slab
	weights []int
	passed  int // bytes since the last key was taken
	stride  int
	size    int // of the keys
	most    int
}

func (s *sample) add(key, value []byte) {
	if s.passed += len(key) + len(value) + 1; s.passed < s.stride {
		return
	}
	s.keys = append(s.keys, s.kept.keep(key[:min(len(key), maxBound)]))
	s.weights, s.passed = append(s.weights, s.passed), 0
	s.size += min(len(key), maxBound)
	if len(s.keys) == s.most || s.size > maxSampleSize && len(s.keys)%2 == 0 {
		s.thin()
	}
}

// thin drops every other key, so that a sample stays small however much a task produces.
func (s *sample) thin() {
	half := len(s.keys) / 2
	s.kept, s.size, s.stride = slab{}, 0, 0
	for i := range half {
		s.keys[i], s.weights[i] = s.kept.keep([]byte(s.keys[2*i])), s.weights[2*i]+s.weights[2*i+1]
		s.size, s.stride = s.size+len(s.keys[i]), s.stride+s.weights[i]
	}
	clear(s.keys[half:])
	s.keys, s.weights, s.stride = s.keys[:half], s.weights[:half], s.stride/half
}

func (s *sample) send(t *task) {
	scale, total := 1.0, uint64(0)
	if t.sampling && t.textRead >= sampleBytes {
		scale = max(float64(t.SplitSize)/float64(t.textRead), 1)
	}
	var word [8]byte
	tagged := []byte{keyTag}
	for i, key := range s.keys {
		weight := uint64(float64(s.weights[i]) * scale)
		tagged = append(tagged[:1], key...)
		t.Shuffle.Add(0, tagged, binary.BigEndian.AppendUint64(word[:0], weight))
		total += weight
	}
	t.Shuffle.Add(0, []byte{totalTag}, binary.BigEndian.AppendUint64(word[:0], total))
}

// pickBounds walks the sorted samples, and takes a key at each even share of the weight.
func pickBounds(t *task, partitions int) {
	var total, passed uint64
	picked := 0
	for input := t.Sorted; t.nextRecord(); {
		weight := binary.BigEndian.Uint64(input.Value)
		if input.Key[0] == totalTag {
			total += weight
			continue
		}
		passed += weight
		for ; picked < partitions-1 && passed > total/uint64(partitions)*uint64(picked+1); picked++ {
			t.Shuffle.Add(0, input.Key[1:], nil)
		}
	}
}
