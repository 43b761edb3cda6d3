package mr

import (
	"bytes"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

// Side is data that tasks get whole. It is shared, so steps must not change it.
type Side[K comparable, V any] struct {
	stage int
	table *Local[*sideTable[K, V]]
	keys  *Local[func(K) []byte]
}

type sideTable[K comparable, V any] struct {
	digest [16]byte
	pairs  []Pair[K, V]
	byKey  func() map[string][]V // encoded, so that keys are equal here as they are in a shuffle
}

// Broadcast makes data of up to 256 MiB available to the steps of any data that is
// given it by [Data.With].
func Broadcast[K comparable, V any](in Data[K, V]) *Side[K, V] {
	in.unpartitioned("Broadcast")
	c := pairCodecFor[K, V]()
	side := &Side[K, V]{stage: in.shuffle(1, func(t *task) {
		c.encoded(t, in, func(key, value []byte) { t.Shuffle.Add(0, key, value) })
	}).stage.From[0]}
	side.table = Setup(func(t *Task) (*sideTable[K, V], error) { return side.load(t.running, c), nil })
	side.keys = Setup(func(*Task) (func(K) []byte, error) { return c.key.encoder(), nil })
	return side
}

// AnySide is a [Side] of any type.
type AnySide interface{ madeBy() (stage int) }

func (s *Side[K, V]) madeBy() int { return s.stage }

// With lets the next step use some broadcasts.
func (in Data[K, V]) With(sides ...AnySide) Data[K, V] {
	for _, side := range sides {
		in.stage.Broadcasts = append(slices.Clip(in.stage.Broadcasts), side.madeBy())
		in.sides = append(slices.Clip(in.sides), side.madeBy())
	}
	return in
}

// All returns the pairs, in the order of their keys.
func (s *Side[K, V]) All(in InTask) []Pair[K, V] { return s.table.Get(in).pairs }

// Get returns the values that a key has, if any.
func (s *Side[K, V]) Get(in InTask, key K) []V {
	return s.table.Get(in).byKey()[string(s.keys.Get(in)(key))]
}

func (s *Side[K, V]) load(t *task, c pairCodec[K, V]) *sideTable[K, V] {
	i := slices.Index(t.plan.program.Plan.Stages[t.Stage].Broadcasts, s.stage)
	if i < 0 {
		fail(errors.New("a step uses a broadcast that its input was not given; call With on that input"))
	}
	if table, ok := t.plan.sides.find(s.stage).(*sideTable[K, V]); ok && table.digest == t.Broadcasts[i].Digest {
		return table
	}
	var encoded []Pair[[]byte, []byte]
	for key, value := range t.broadcast(i) {
		encoded = append(encoded, Pair[[]byte, []byte]{key, value})
	}
	slices.SortStableFunc(encoded, func(a, b Pair[[]byte, []byte]) int { return bytes.Compare(a.Key, b.Key) })
	table := &sideTable[K, V]{digest: t.Broadcasts[i].Digest, pairs: make([]Pair[K, V], len(encoded))}
	keys, values := c.key.decoder(&t.strings), c.value.decoder(&t.strings)
	for i, pair := range encoded {
		table.pairs[i] = Pair[K, V]{keys(pair.Key), values(pair.Value)}
	}
	table.byKey = sync.OnceValue(func() map[string][]V {
		byKey, encode, kept := make(map[string][]V, len(table.pairs)), c.key.encoder(), new(slab)
		for _, pair := range table.pairs {
			key := kept.keep(encode(pair.Key))
			byKey[key] = append(byKey[key], pair.Value)
		}
		return byKey
	})
	t.plan.sides.keep(s.stage, table, t.plan.program.Plan.Stages[t.Stage].Broadcasts)
	return table
}

// sideCache keeps the tables of the latest stage, as the next task most likely wants them too.
type sideCache struct {
	mu     sync.Mutex
	tables map[int]anyTable
}

type anyTable interface{ isTable() }

func (*sideTable[K, V]) isTable() {}

func (c *sideCache) find(stage int) anyTable {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tables[stage]
}

func (c *sideCache) keep(stage int, table anyTable, wanted []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.tables, func(other int, _ anyTable) bool { return !slices.Contains(wanted, other) })
	c.tables[stage] = table
}

// broadcast yields the records of one of the task's broadcasts.
func (t *task) broadcast(i int) iter.Seq2[[]byte, []byte] {
	records, err := t.Broadcasts[i].Read()
	abandon(err)
	return func(yield func(key, value []byte) bool) {
		for key, value, rest, ok := kernel.NextRecord(records); ok && yield(key, value); {
			key, value, rest, ok = kernel.NextRecord(rest)
		}
	}
}
