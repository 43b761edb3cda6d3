package command

import (
	"bytes"
	"encoding/binary"
	"sync"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
)

// Many mappers print one value, such as 1, for every key. Their lines are counted in a table, which
// is cheaper than sorting and shuffling each. A value that stands for several starts with
// repeatMark, as no line's can, and then has their number.
const repeatMark = '\n'

// Counting ends if under an eighth of the first trialPairs are repeats.
const trialPairs = 1 << 14

var repeatTables = sync.Pool{New: func() any { return kernel.NewTable(func(a, b uint64) uint64 { return a + b }) }}

// countsRepeats reports whether that keeps the order of the pairs with any key, and of those that tie with them.
func (j *Job) countsRepeats() bool {
	return j.Map.Text != "" && j.Combine.Builtin == nil && j.Order == nil
}

// squeezed counts the pairs until one has another value than the first.
func (j *Job) squeezed(pairs Pairs) Pairs {
	if !j.countsRepeats() {
		return pairs
	}
	return func(emit func(key, value []byte) error) (failure error) {
		var common, marked []byte
		table, added, emitted := repeatTables.Get().(*kernel.Table[uint64]), 0, 0
		table.Into(func(key []byte, _ uint64, n uint64) {
			if marked = marked[:0]; n > 1 {
				marked = binary.AppendUvarint(append(marked, repeatMark), n)
			}
			if marked, emitted = append(marked, common...), emitted+1; failure == nil {
				failure = emit(key, marked)
			}
		})
		stop := func() {
			table.Flush()
			table.Into(nil)
			repeatTables.Put(table)
			table = nil
		}
		err := pairs(func(key, value []byte) error {
			if added == 0 {
				common = bytes.Clone(value)
			} else if table != nil && !bytes.Equal(value, common) {
				stop()
			}
			if added++; table == nil && failure == nil {
				return emit(key, value)
			} else if table != nil {
				table.Add(key, 1)
			}
			if added == trialPairs && table != nil {
				if table.Flush(); emitted > trialPairs-trialPairs/8 {
					stop()
				}
			}
			return failure
		})
		if err != nil {
			return err
		} else if table != nil {
			stop()
		}
		return failure
	}
}

// spread undoes squeezed.
func (j *Job) spread(pairs Pairs) Pairs {
	if !j.countsRepeats() {
		return pairs
	}
	return func(emit func(key, value []byte) error) error {
		return pairs(func(key, value []byte) (err error) {
			if len(value) == 0 || value[0] != repeatMark {
				return emit(key, value)
			}
			n, size := binary.Uvarint(value[1:])
			if size <= 0 {
				return kernel.ErrDamaged
			}
			for value = value[1+size:]; n > 0 && err == nil; n-- {
				err = emit(key, value)
			}
			return err
		})
	}
}
