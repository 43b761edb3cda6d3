package streaming

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/command"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/ordered"
)

type aggregator uint8

const (
	longSum aggregator = iota
	longMax
	longMin
	doubleSum
	stringMax
	stringMin
	uniqueCount
	histogram
)

var aggregators = []string{"LongValueSum", "LongValueMax", "LongValueMin", "DoubleValueSum", "StringValueMax", "StringValueMin", "UniqValueCount", "ValueHistogram"}

// aggregate makes a job's combiner and reducer those of "-reducer aggregate". Between them, a key
// is the mapper's and then any item that is counted, so that the sort finds the distinct ones.
func aggregate(job *command.Job) {
	job.Combine, job.Reduce = command.Step{Builtin: combineAggregates}, command.Step{Builtin: reduceAggregates, Solo: job.Reduce.Solo, Attempts: job.Reduce.Attempts}
	partition, order := job.Partition, job.Order
	job.Partition = func(key []byte, partitions int) int {
		own, _ := ordered.String(key)
		return partition(own, partitions)
	}
	if order != nil {
		job.Order = func(dst, key []byte) []byte {
			own, _ := ordered.String(key)
			return append(order(dst, own), key...)
		}
	}
}

// cutKey takes TYPE:ID apart.
func cutKey(key []byte) (_ aggregator, id []byte, _ error) {
	name, id, found := bytes.Cut(key, []byte(":"))
	for i, known := range aggregators {
		if found && len(name) == len(known) && (string(name) == known || strings.EqualFold(string(name), known)) {
			return aggregator(i), id, nil
		}
	}
	return 0, nil, fault.Errorf(fault.Invalid, "aggregate cannot take the key %s; keys read TYPE:ID, where TYPE is one of %s", kernel.Quote(key), strings.Join(aggregators, ", "))
}

// partial is what some of a key's values come to.
type partial struct {
	kind  aggregator
	n     int64 // or a double's bits
	wraps int64 // how often a sum has passed the end of n's range, and which way
	text  string
}

func (p partial) double() float64 { return math.Float64frombits(uint64(p.n)) }

func (p partial) with(other partial) partial {
	switch p.kind {
	case longMax:
		p.n = max(p.n, other.n)
	case longMin:
		p.n = min(p.n, other.n)
	case doubleSum:
		p.n = int64(math.Float64bits(p.double() + other.double()))
	case stringMax:
		p.text = max(p.text, other.text)
	case stringMin:
		p.text = min(p.text, other.text)
	default:
		sum := p.n + other.n
		if p.wraps += other.wraps; (sum < p.n) != (other.n < 0) {
			p.wraps += other.n>>63 | 1
		}
		p.n = sum
	}
	return p
}

func parsePartial(key, value []byte) (p partial, item []byte, err error) {
	if p.kind, _, err = cutKey(key); err != nil {
		return p, nil, err
	}
	switch tab := 0; p.kind {
	case stringMax, stringMin:
		p.text = string(value)
	case uniqueCount:
		item = value
	case doubleSum:
		var f float64
		f, err = strconv.ParseFloat(string(bytes.TrimSpace(value)), 64)
		p.n = int64(math.Float64bits(f))
	case histogram:
		if tab, item, p.n = bytes.LastIndexByte(value, '\t'), value, 1; tab >= 0 {
			item = value[:tab]
			p.n, err = strconv.ParseInt(string(value[tab+1:]), 10, 64)
		}
	default:
		p.n, err = strconv.ParseInt(string(value), 10, 64)
	}
	if err != nil {
		return p, nil, fault.Errorf(fault.Invalid, "aggregate cannot take the value %s of the key %s, as it is no number of that type", kernel.Quote(value), kernel.Quote(key))
	}
	return p, item, nil
}

var tables = sync.Pool{New: func() any { return kernel.NewTable(partial.with) }}

// textBytes bounds the strings that a table holds, which it does not count itself.
const textBytes = 16 << 20

func combineAggregates(pairs command.Pairs) command.Pairs {
	return func(emit func(key, value []byte) error) (failure error) {
		var composite, encoded []byte
		table, held := tables.Get().(*kernel.Table[partial]), 0
		table.Into(func(key []byte, _ uint64, p partial) {
			if encoded = append(binary.AppendVarint(binary.AppendVarint(encoded[:0], p.n), p.wraps), p.text...); failure == nil {
				failure = emit(key, encoded)
			}
		})
		if err := pairs(func(key, value []byte) error {
			p, item, err := parsePartial(key, value)
			if err != nil {
				return err
			}
			composite = append(ordered.AppendBytes(composite[:0], key), item...)
			table.Add(composite, p)
			if held += len(p.text); held > textBytes {
				held = 0
				table.Flush()
			}
			return failure
		}); err != nil {
			return err
		}
		table.Flush()
		table.Into(nil)
		tables.Put(table)
		return failure
	}
}

func decodePartial(kind aggregator, encoded []byte) (partial, error) {
	n, first := binary.Varint(encoded)
	wraps, second := binary.Varint(encoded[max(first, 0):])
	if first <= 0 || second <= 0 {
		return partial{}, kernel.ErrDamaged
	}
	return partial{kind, n, wraps, string(encoded[first+second:])}, nil
}

// group is a key's partials, as far as they have been read.
type group struct {
	key, id, item []byte
	total         partial // of the current item
	// items counts the earlier ones, by their totals.
	items map[int64]int64
}

func reduceAggregates(pairs command.Pairs) command.Pairs {
	return func(emit func(key, value []byte) error) error {
		g := &group{items: map[int64]int64{}}
		if err := pairs(func(composite, encoded []byte) error {
			if !ordered.HasString(composite) {
				return kernel.ErrDamaged
			}
			key, item := ordered.String(composite)
			kind, id, err := cutKey(key)
			if err != nil {
				return err
			}
			p, err := decodePartial(kind, encoded)
			switch {
			case err != nil:
				return err
			case !bytes.Equal(key, g.key):
				err = g.finish(emit)
				g.key, g.id = append(g.key[:0], key...), append(g.id[:0], id...)
			case !bytes.Equal(item, g.item):
				err = g.endItem()
			default:
				p = g.total.with(p)
			}
			g.item, g.total = append(g.item[:0], item...), p
			return err
		}); err != nil {
			return err
		}
		return g.finish(emit)
	}
}

func (g *group) endItem() error {
	if g.total.wraps != 0 {
		return fault.Errorf(fault.Invalid, "the sum for the key %s does not fit 64 bits; use DoubleValueSum", kernel.Quote(g.key))
	} else if g.total.kind >= uniqueCount {
		g.items[g.total.n]++
	}
	return nil
}

func (g *group) finish(emit func(key, value []byte) error) error {
	if g.key == nil {
		return nil
	} else if err := g.endItem(); err != nil {
		return err
	}
	var result string
	switch g.total.kind {
	case doubleSum:
		result = javaDouble(g.total.double())
	case stringMax, stringMin:
		result = g.total.text
	case uniqueCount:
		result = strconv.FormatInt(g.items[0], 10)
	case histogram:
		result = describe(g.items)
	default:
		result = strconv.FormatInt(g.total.n, 10)
	}
	clear(g.items)
	return emit(g.id, []byte(result))
}

// describe gives the number of items, and their counts' least, upper median, most, mean and deviation.
func describe(items map[int64]int64) string {
	counts := slices.Sorted(maps.Keys(items))
	var n, passed, median int64
	var sum, squares float64
	for _, count := range counts {
		n, sum = n+items[count], sum+float64(float64(count)*float64(items[count]))
	}
	mean := sum / float64(n)
	for _, count := range counts {
		if passed <= n/2 {
			median, passed = count, passed+items[count]
		}
		for range items[count] { // one by one, to round as Hadoop does
			squares += float64((float64(count) - mean) * (float64(count) - mean))
		}
	}
	text := func(n int64) string { return strconv.FormatInt(n, 10) }
	return strings.Join([]string{text(n), text(counts[0]), text(median), text(counts[len(counts)-1]), javaDouble(mean), javaDouble(math.Sqrt(squares / float64(n)))}, "\t")
}

// javaDouble writes 3.0 and 1.0E7.
func javaDouble(f float64) string {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return strings.NewReplacer("+Inf", "Infinity", "-Inf", "-Infinity").Replace(strconv.FormatFloat(f, 'f', -1, 64))
	}
	text, exponent := strconv.FormatFloat(f, 'f', -1, 64), ""
	if size := math.Abs(f); size >= 1e7 || size < 1e-3 && size != 0 {
		text, exponent, _ = strings.Cut(strconv.FormatFloat(f, 'e', -1, 64), "e")
		power, _ := strconv.Atoi(exponent) // it is one
		exponent = "E" + strconv.Itoa(power)
	}
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text + exponent
}
