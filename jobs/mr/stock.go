package mr

import (
	"encoding/binary"
	"reflect"
	"runtime"
	"unsafe"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Sorting text, and adding numbers up by text keys, take none of a job's own code. So the engine
// can do them, natively and without a round trip, with this package's code and the same result.

// isText reports whether a type is encoded as it is printed.
func isText[T any]() bool {
	return codecFor[T]().raw != reflect.Invalid && !printsItself(reflect.TypeFor[T]())
}

// stockSum returns which of the engine's sums a fold is, if any.
func stockSum[K, V any](in Data[K, V], fn func(V, V) V) plan.Sum {
	name := runtime.FuncForPC(reflect.ValueOf(fn).Pointer()).Name()
	if !isText[K]() || in.partition != nil || name != reflect.TypeFor[None]().PkgPath()+".Sum[...]" {
		return plan.NoSum
	}
	return map[reflect.Type]plan.Sum{reflect.TypeFor[int](): plan.IntSum, reflect.TypeFor[int64](): plan.IntSum, reflect.TypeFor[float64](): plan.FloatSum}[reflect.TypeFor[V]()]
}

// WriteVerbatim runs a task of a stage that is [plan.Stage.Verbatim]. Job authors need not use it.
func WriteVerbatim(running *kernel.Task, sum plan.Sum) (err error) {
	defer rescue(&err, "")
	(&task{Task: running}).writePart(verbatimLines(sum))
	return nil
}

func verbatimLines(sum plan.Sum) func(*task, *lineWriter) {
	switch sum {
	case plan.IntSum:
		return sumLines[int64]()
	case plan.FloatSum:
		return sumLines[float64]()
	default:
		return func(t *task, w *lineWriter) {
			for t.nextRecord() {
				w.text = append(append(w.text, t.Sorted.Key...), '\n')
				w.ended()
			}
		}
	}
}

func sumLines[V Number]() func(*task, *lineWriter) {
	return printed[[]byte, V]{in: Data[[]byte, V]{feed: pairCodecFor[[]byte, V]().folded(Sum[V])}, columns: columnsOf[[]byte, V]()}.each
}

// Addends go to the engine in chunks. Each is its value's 8 bytes, its key's length in 4, and the key.
const addendHeader, chunkBytes, shortKey = 12, 32 << 10, 16

// sendAddends feeds the pairs of a stock sum to the engine's combiner, with as few calls as
// can be, since those are what is slow in WebAssembly. All its targets are little-endian.
func sendAddends[K, V any](t *task, in Data[K, V]) {
	chunk, used := new([chunkBytes + addendHeader + shortKey]byte), 0
	add := func(key string, value V) {
		if used+len(key) > chunkBytes {
			t.Shuffle.Add(0, chunk[:used], nil)
			used = 0
		}
		to, from := unsafe.Pointer(&chunk[used]), unsafe.Pointer(unsafe.StringData(key))
		*(*V)(to), *(*uint32)(unsafe.Add(to, 8)) = value, uint32(len(key))
		switch at := uintptr(from) - uintptr(unsafe.Pointer(unsafe.SliceData(t.text))); {
		case len(key) <= shortKey && at < uintptr(max(len(t.text)-shortKey, 0)):
			*(*uint64)(unsafe.Add(to, addendHeader)), *(*uint64)(unsafe.Add(to, addendHeader+8)) = *(*uint64)(from), *(*uint64)(unsafe.Add(from, 8))
		case len(key) > chunkBytes:
			t.Shuffle.Add(0, append(chunk[:addendHeader:addendHeader], key...), nil)
			return
		default:
			copy(chunk[used+addendHeader:], key)
		}
		used += addendHeader + len(key)
	}
	if reflect.TypeFor[K]().Kind() == reflect.String {
		in.feed(t, as[func(K, V)](add))
	} else {
		in.feed(t, as[func(K, V)](func(key []byte, value V) { add(as[string](key), value) }))
	}
	t.Shuffle.Add(0, chunk[:used], nil)
}

var intSums, floatSums = newCombiner[[]byte](Sum[int64]), newCombiner[[]byte](Sum[float64])

// CombineFor runs a task of a stage with a [plan.Stage.Sum], and is the combiner of its code.
// Job authors need not use it.
func CombineFor(running *kernel.Task, stage plan.Stage, code func(*kernel.Task) error) error {
	if stage.Sum == plan.IntSum {
		return combineFor(intSums, running, stage.Partitions, code)
	}
	return combineFor(floatSums, running, stage.Partitions, code)
}

func combineFor[V Number](c *combiner[[]byte, V], running *kernel.Task, partitions int, code func(*kernel.Task) error) error {
	shuffle, encode := running.Shuffle, codecFor[V]().encoder()
	sums := &addends[V]{Shuffle: shuffle, table: c.tables.Get().(*kernel.Table[V])}
	sums.table.Into(func(key []byte, hash uint64, value V) {
		shuffle.Add(kernel.HashPartition(hash, partitions), key, encode(value))
	})
	running.Shuffle, running.SendAddends = sums, true
	if err := code(running); err != nil {
		return err
	}
	sums.table.Flush()
	sums.table.Into(nil)
	c.tables.Put(sums.table)
	return sums.Err()
}

// addends is the shuffle as a job's code sees it, when the engine combines for it.
type addends[V Number] struct {
	kernel.Shuffle
	table   *kernel.Table[V]
	garbled bool
}

func (a *addends[V]) Add(_ int, chunk, _ []byte) {
	for len(chunk) >= addendHeader {
		value, end := binary.LittleEndian.Uint64(chunk), addendHeader+int(binary.LittleEndian.Uint32(chunk[8:]))
		if end > len(chunk) {
			break
		}
		a.table.Add(chunk[addendHeader:end], as[V](value))
		chunk = chunk[end:]
	}
	a.garbled = a.garbled || len(chunk) > 0
}

func (a *addends[V]) Err() error {
	if a.garbled {
		return kernel.ErrDamaged
	}
	return a.Shuffle.Err()
}
