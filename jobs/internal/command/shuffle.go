package command

import (
	"bytes"
	"encoding/binary"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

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

// cursor is at a record that has yet to be used, if there is a current one.
type cursor struct {
	*kernel.Records
	current bool
}

// decoded returns the further pairs, as far as their records' keys have the prefix.
func (a *attempt) decoded(records *cursor, prefix []byte) Pairs {
	return func(emit func(key, value []byte) error) error {
		for ; records.current && (prefix == nil || bytes.HasPrefix(records.Key, prefix)); records.current = records.Next() {
			key, value := records.Key[len(prefix):], records.Value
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
			} else if len(key) > 0 && key[0] == 0 {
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
		partition := a.partitionOf(key, value)
		key, value = e.encode(key, value)
		to.Add(partition, key, value)
		return to.Err()
	}); err != nil {
		return err
	}
	return a.collect(carrier{to, a.task.Index % partitions})
}
