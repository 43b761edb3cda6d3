package mr

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/shoalmr/shoal/jobs/internal/ordered"
)

// Top keeps the k pairs with the greatest values, the greatest first, in one part. Of
// equal values, the lower key comes first.
func Top[K, V any](in Data[K, V], k int) Data[K, V] {
	if in.unpartitioned("Top"); k < 0 {
		fail(errors.New("the number of pairs that Top keeps cannot be negative"))
	}
	c := pairCodecFor[K, V]()
	ranked := in.shuffle(1, func(t *task) {
		best := ranking{k: k}
		c.encoded(t, in, best.add)
		best.trim()
		var place []byte
		for _, pair := range best.pairs {
			place = ordered.AppendString(place[:0], as[string](pair.Value))
			invert(place)
			place = append(place, pair.Key...)
			t.Shuffle.Add(0, place, nil)
		}
	})
	return then(ranked, "top", func(t *task, out *Out[K, V]) {
		keys, values := c.key.decoder(&t.strings), c.value.decoder(&t.strings)
		for n := 0; n < k && t.nextRecord(); n++ {
			place := slices.Clone(t.Sorted.Key)
			invert(place)
			value, key := ordered.String(place)
			invert(key)
			out.emit(keys(key), values(value))
		}
	})
}

// ranking keeps the best k of the encoded pairs that it is given, and up to as many others.
type ranking struct {
	k     int
	pairs []Pair[[]byte, []byte]
	full  bool // the first k are in order, and nothing worse is wanted
}

func rank(a, b Pair[[]byte, []byte]) int {
	return cmp.Or(bytes.Compare(b.Value, a.Value), bytes.Compare(a.Key, b.Key))
}

func (r *ranking) add(key, value []byte) {
	if r.k == 0 || r.full && rank(Pair[[]byte, []byte]{key, value}, r.pairs[r.k-1]) >= 0 {
		return
	}
	if r.pairs = append(r.pairs, Pair[[]byte, []byte]{slices.Clone(key), slices.Clone(value)}); len(r.pairs)/2 >= r.k {
		r.trim()
		r.full = true
	}
}

func (r *ranking) trim() {
	slices.SortFunc(r.pairs, rank)
	r.pairs = r.pairs[:min(len(r.pairs), r.k)]
}
