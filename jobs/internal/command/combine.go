package command

import (
	"bytes"
	"encoding/binary"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

// sortBatch bytes of records go to the sorter at once.
const sortBatch = 1 << 20

// partitionBytes start each record's key while the combiner is to have one partition at a time.
const partitionBytes = 2

// combined runs the combiner once, over all that the mapper has printed. What that prints is
// partitioned afresh, so no key reaches two reducers.
//
// But a combiner that turns the lines "a 1" and "a 1" into "a 2" has not meant to change any key.
// So where the mapper's lines have no values, or the combiner's are not cut as the mapper's, it runs
// for each partition, and lines without a key of the mapper's kind stay there.
func (a *attempt) combined(pairs Pairs) Pairs {
	if a.Combine.Text == "" {
		return a.step("combiner", &a.Combine, pairs).pairs
	}
	return func(emit func(key, value []byte) error) error {
		sorted, err := a.sort(pairs)
		if err != nil {
			return err
		}
		for c := (&cursor{sorted, sorted.Next()}); c.current; {
			var prefix []byte
			if a.combinesApart() {
				prefix = bytes.Clone(c.Key[:partitionBytes])
				a.combining = int(binary.BigEndian.Uint16(prefix))
			}
			group := a.decoded(c, prefix)
			if err := a.step("combiner", &a.Combine, a.spread(group)).pairs(emit); err != nil {
				return err
			} else if err := group(func(_, _ []byte) error { return nil }); err != nil { // it may have stopped reading
				return err
			}
		}
		return sorted.Err()
	}
}

func (a *attempt) combinesApart() bool {
	return a.Combine.Text != "" && a.stage.Partitions > 1 && (a.bare || a.Miscut)
}

// partitionOf places a pair that is on its way into the shuffle.
func (a *attempt) partitionOf(key, value []byte) int {
	if a.stage.Partitions == 1 {
		return 0
	} else if (value == nil || a.Miscut) && a.combinesApart() {
		return a.combining
	}
	return a.Partition(key, a.stage.Partitions)
}

func (a *attempt) sort(pairs Pairs) (*kernel.Records, error) {
	var batch, prefixed []byte
	sorter, e := a.task.Attempt.Sort(2*a.task.SplitSize), encoder{order: a.Order}
	flush := func() error {
		err := sorter.Add(len(batch), func(segment []byte) error {
			copy(segment, batch)
			return nil
		})
		batch = batch[:0]
		return err
	}
	err := pairs(func(key, value []byte) error {
		sortKey, value := e.encode(key, value)
		if a.combinesApart() {
			prefixed = append(binary.BigEndian.AppendUint16(prefixed[:0], uint16(a.Partition(key, a.stage.Partitions))), sortKey...)
			sortKey = prefixed
		}
		if batch = kernel.AppendRecord(batch, sortKey, value); len(batch) < sortBatch {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	if err != nil {
		return nil, err
	}
	return sorter.Sorted()
}
