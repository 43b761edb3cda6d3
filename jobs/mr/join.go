package mr

import (
	"encoding/binary"
	"errors"
	"reflect"
	"slices"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Each value in a shuffle that may be read together with another starts with its stage's number.
const tagBytes = 2

// Cache computes data once, however many steps read it, and spreads it over partitions by its
// keys. [Join] and [CoGroup] then take it as it lies, which suits a table that a loop joins with.
func Cache[K, V any](in Data[K, V]) Data[K, V] {
	in.unpartitioned("Cache, Join or CoGroup")
	c, partitions := pairCodecFor[K, V](), in.plan.shape().HashedPartitions(plan.GroupedPerPartition)
	kept := in.shuffle(partitions, func(t *task) {
		tagged := binary.BigEndian.AppendUint16(nil, uint16(t.Stage))
		c.encoded(t, in, func(key, value []byte) {
			tagged = append(tagged[:tagBytes], value...)
			t.Shuffle.Add(kernel.HashPartition(kernel.Hash(key), partitions), key, tagged)
		})
	})
	cached := then(kept, "cache", func(t *task, out *Out[K, V]) { c.decoded(t, tagBytes, out.emit) })
	cached.cached = true
	return cached
}

// CoGroup calls fn once for each key of either side, with the values that it has on both. Those
// on the left are held in memory and valid during the call, so put the side with fewer there.
func CoGroup[K, A, B, K2, V2 any](left Data[K, A], right Data[K, B], fn func(key K, left []A, right *Values[B], out *Out[K2, V2]) error) Data[K2, V2] {
	if isBytes(reflect.TypeFor[A]()) {
		fail(errors.New("the left side of a join is kept, so its values cannot be []byte; use string"))
	}
	sides := slices.Concat(left.sides, right.sides)
	if !left.cached || left.partition != nil {
		left = Cache(left)
	}
	if !right.cached || right.partition != nil || right.stage.From[0] == left.stage.From[0] {
		right = Cache(right)
	}
	both := flow{plan: left.plan, stage: left.stage}
	both.stage.From, both.stage.Broadcasts = slices.Concat(left.stage.From, right.stage.From), sides
	keys, lefts, rights := codecFor[K](), codecFor[A](), codecFor[B]()
	return then(both, "cogroup", func(t *task, out *Out[K2, V2]) {
		var held []A
		g, decodeLeft, decodeRight := &group{task: t}, lefts.decoder(&t.strings), rights.decoder(&t.strings)
		values := &Values[B]{g, func(tagged []byte) B { return decodeRight(tagged[tagBytes:]) }}
		eachKey(g, keys, func(key K) {
			for held = held[:0]; g.Next(); held = append(held, decodeLeft(g.value[tagBytes:])) {
				if g.fresh = int(binary.BigEndian.Uint16(g.value)) != both.stage.From[0]; g.fresh {
					break
				}
			}
			if err := fn(key, held, values, out); err != nil {
				failIn(fn, err)
			}
		})
	})
}

// Joined is a value from each side of a join.
type Joined[A, B any] struct {
	Left  A
	Right B
}

// Join pairs each value on the left with each on the right that has the same key. For keys
// that only one side has, use [CoGroup]; for a side that fits in memory, [Broadcast] is faster.
func Join[K, A, B any](left Data[K, A], right Data[K, B]) Data[K, Joined[A, B]] {
	return CoGroup(left, right, func(key K, lefts []A, rights *Values[B], out *Out[K, Joined[A, B]]) error {
		for len(lefts) > 0 && rights.Next() {
			b := rights.Value()
			for _, a := range lefts {
				out.emit(key, Joined[A, B]{a, b})
			}
		}
		return nil
	}).Called("join")
}
