package command

import (
	"encoding/binary"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

// sortBatch bytes of records go to the sorter at once.
const sortBatch = 1 << 20

// encoder makes the shuffle's records of pairs. Under an Order a record's key is what that gives,
// and its value has the pair's key, after its length, and then the pair's value. Otherwise a pair
// is its own record, but a key that is empty or starts with a zero gets a zero in front. So only
// a carrier's records have no key.
type encoder struct {
	order      func(dst, key []byte) []byte
	key, value []byte
}

func (e *encoder) encode(key, value []byte) (_, _ []byte) {
	if e.order != nil {
		e.key, e.value = e.order(e.key[:0], key), append(append(binary.AppendUvarint(e.value[:0], uint64(len(key))), key...), value...)
		return e.key, e.value
	} else if len(key) == 0 || key[0] == 0 {
		e.key = append(append(e.key[:0], 0), key...)
		return e.key, value
	}
	return key, value
}

// decoded returns the pairs from the current record on, if there is one.
func (a *attempt) decoded(records *kernel.Records, current bool) Pairs {
	return func(emit func(key, value []byte) error) error {
		for more := current; more; more = records.Next() {
			key, value := records.Key, records.Value
			if a.task.Watch.Asked() {
				if err := a.alive(); err != nil {
					return err
				}
			}
			if a.Order != nil {
				size, n := binary.Uvarint(value)
				if n <= 0 || size > uint64(len(value)-n) {
					return kernel.ErrDamaged
				}
				key, value = value[n:][:size], value[n:][size:]
			} else if key[0] == 0 {
				key = key[1:]
			}
			if err := emit(key, value); err != nil {
				return err
			}
		}
		return records.Err()
	}
}

func (a *attempt) shuffle(pairs Pairs) error {
	to, partitions, e := a.task.Shuffle, a.stage.Partitions, encoder{order: a.Order}
	if err := pairs(func(key, value []byte) error {
		partition := 0
		if partitions > 1 {
			partition = a.Partition(key, partitions)
		}
		key, value = e.encode(key, value)
		to.Add(partition, key, value)
		return to.Err()
	}); err != nil {
		return err
	}
	return a.collect(carrier{to, a.task.Index % partitions})
}

func (a *attempt) sort(pairs Pairs) (*kernel.Records, error) {
	sorter, e, batch := a.task.Attempt.Sort(2*a.task.SplitSize), encoder{order: a.Order}, []byte(nil)
	flush := func() error {
		err := sorter.Add(len(batch), func(segment []byte) error {
			copy(segment, batch)
			return nil
		})
		batch = batch[:0]
		return err
	}
	err := pairs(func(key, value []byte) error {
		key, value = e.encode(key, value)
		if batch = kernel.AppendRecord(batch, key, value); len(batch) < sortBatch {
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
