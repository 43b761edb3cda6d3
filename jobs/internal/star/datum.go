package star

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"time"

	startime "go.starlark.net/lib/time"
	"go.starlark.net/starlark"

	"github.com/shoalmr/shoal/jobs/internal/ordered"
)

// datum is an encoded key or value. Keys that are equal in Starlark have one encoding, and
// those that it can compare sort alike. An empty one is the value of a record that has none.
type datum []byte

// A datum starts with a tag. The elements of a collection follow it, up to an endTag.
const (
	endTag byte = iota
	noneTag
	falseTag
	trueTag
	numberTag // in a key
	wholeTag  // a string that is all of the datum
	stringTag // one within a collection
	bytesTag
	timeTag
	durationTag
	tupleTag
	listTag
	dictTag
	setTag
	intTag
	bigTag
	floatTag
)

// exactBelow is where floats stop telling all integers apart.
const exactBelow = 1 << 53

const maxDepth = 100

var errDeep = fmt.Errorf("a key or value contains itself, or is nested more than %d deep", maxDepth)

func appendKey(dst datum, key starlark.Value) (datum, error) {
	if text, ok := key.(starlark.String); ok {
		return append(append(dst, wholeTag), text...), nil
	}
	return appendKeyPart(dst, key, 1)
}

func appendKeyPart(dst datum, key starlark.Value, depth int) (_ datum, err error) {
	switch key := key.(type) {
	case starlark.Int, starlark.Float:
		f, _ := starlark.AsFloat(key)
		if dst = ordered.AppendFloat(append(dst, numberTag), f); math.Abs(f) < exactBelow {
			return dst, nil
		} else if exact, err := starlark.NumberToInt(key); err == nil {
			return appendBig(dst, exact.BigInt()), nil
		}
	case starlark.Tuple, *starlark.List:
		if depth > maxDepth {
			return dst, errDeep
		}
		dst = append(dst, tupleTag)
		for i, elements := 0, key.(starlark.Indexable); i < elements.Len() && err == nil; i++ {
			dst, err = appendKeyPart(dst, elements.Index(i), depth+1)
		}
		return append(dst, endTag), err
	case *starlark.Dict, *starlark.Set, *row, *values:
		return dst, fmt.Errorf("a %s cannot be a key; use a string, a number or a tuple", key.Type())
	}
	return appendValue(dst, key, depth)
}

func appendValue(dst datum, value starlark.Value, depth int) (datum, error) {
	switch value := value.(type) {
	case nil:
		return dst, nil
	case starlark.Int:
		if n, ok := value.Int64(); ok {
			return ordered.AppendInt(append(dst, intTag), n), nil
		}
		return appendBig(dst, value.BigInt()), nil
	case starlark.String:
		if depth == 0 {
			return append(append(dst, wholeTag), value...), nil
		}
		return ordered.AppendString(append(dst, stringTag), string(value)), nil
	case starlark.Float:
		if math.IsNaN(float64(value)) {
			value = starlark.Float(math.NaN()) // as its bits differ between processors
		}
		return binary.BigEndian.AppendUint64(append(dst, floatTag), math.Float64bits(float64(value))), nil
	case starlark.NoneType:
		return append(dst, noneTag), nil
	case starlark.Bool:
		if value {
			return append(dst, trueTag), nil
		}
		return append(dst, falseTag), nil
	case starlark.Bytes:
		return ordered.AppendString(append(dst, bytesTag), string(value)), nil
	case startime.Time:
		return ordered.AppendTime(append(dst, timeTag), time.Time(value)), nil
	case startime.Duration:
		return ordered.AppendInt(append(dst, durationTag), int64(value)), nil
	case starlark.Iterable:
		return appendCollection(dst, value, depth+1)
	}
	return dst, errors.New("a " + value.Type() + " cannot be emitted; use numbers, strings and times, or tuples, lists and dicts of them")
}

// appendBig keeps the order: a length with the number's sign, and then its two's complement.
func appendBig(dst datum, n *big.Int) datum {
	size := n.BitLen()/8 + 1
	dst = ordered.AppendInt(append(dst, bigTag), int64(n.Sign()*size))
	return append(dst, new(big.Int).Mod(n, bytesSpan(size)).FillBytes(make([]byte, size))...)
}

func decodeBig(data []byte) (_ starlark.Value, rest []byte) {
	signed, rest := ordered.Int(data)
	size := int(max(signed, -signed))
	n := new(big.Int).SetBytes(rest[:size])
	if signed < 0 {
		n.Sub(n, bytesSpan(size))
	}
	return starlark.MakeBigInt(n), rest[size:]
}

func bytesSpan(size int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(8*size)) }

func appendCollection(dst datum, collection starlark.Iterable, depth int) (_ datum, err error) {
	if depth > maxDepth {
		return dst, errDeep
	}
	tag, elements := listTag, collection
	switch collection := collection.(type) {
	case starlark.Tuple:
		tag = tupleTag
	case *starlark.Set:
		tag = setTag
	case starlark.IterableMapping:
		var flat starlark.Tuple
		for _, item := range collection.Items() {
			flat = append(flat, item...)
		}
		tag, elements = dictTag, flat
	}
	dst = append(dst, tag)
	for element := range starlark.Elements(elements) {
		if dst, err = appendValue(dst, element, depth); err != nil {
			break
		}
	}
	return append(dst, endTag), err
}

func (d datum) value() starlark.Value {
	if len(d) == 0 {
		return starlark.None
	}
	value, _ := decode(d)
	return value
}

func decode(data []byte) (_ starlark.Value, rest []byte) {
	switch tag, data := data[0], data[1:]; tag {
	case intTag, durationTag:
		n, rest := ordered.Int(data)
		if tag == durationTag {
			return startime.Duration(n), rest
		}
		return starlark.MakeInt64(n), rest
	case wholeTag:
		return starlark.String(data), nil
	case stringTag:
		text, rest := ordered.String(data)
		return starlark.String(text), rest
	case bytesTag:
		text, rest := ordered.String(data)
		return starlark.Bytes(text), rest
	case bigTag:
		return decodeBig(data)
	case floatTag:
		return starlark.Float(math.Float64frombits(binary.BigEndian.Uint64(data))), data[8:]
	case numberTag:
		f, rest := ordered.Float(data)
		switch {
		case !(math.Abs(f) < exactBelow):
			return decode(rest)
		case f == math.Trunc(f):
			return starlark.MakeInt64(int64(f)), rest
		}
		return starlark.Float(f), rest
	case timeTag:
		at, rest := ordered.Time(data)
		return startime.Time(at), rest
	case noneTag:
		return starlark.None, data
	case falseTag, trueTag:
		return starlark.Bool(tag == trueTag), data
	default:
		return decodeCollection(tag, data)
	}
}

// decodeCollection ignores errors of hashing, as its keys were keys before.
func decodeCollection(tag byte, data []byte) (_ starlark.Value, rest []byte) {
	elements := make(starlark.Tuple, 0, 2)
	for data[0] != endTag {
		var element starlark.Value
		element, data = decode(data)
		elements = append(elements, element)
	}
	switch rest = data[1:]; tag {
	case listTag:
		return starlark.NewList(elements), rest
	case setTag:
		set := starlark.NewSet(len(elements))
		for _, element := range elements {
			_ = set.Insert(element)
		}
		return set, rest
	case dictTag:
		dict := starlark.NewDict(len(elements) / 2)
		for i := 0; i < len(elements); i += 2 {
			_ = dict.SetKey(elements[i], elements[i+1])
		}
		return dict, rest
	}
	return elements, rest
}

// text is the datum as a message shows it.
func (d datum) text() string {
	if len(d) == 0 {
		return ""
	} else if d[0] == wholeTag {
		return string(d[1:])
	}
	return d.value().String()
}

// AppendText lets package mr show the datum.
func (d datum) AppendText(dst []byte) ([]byte, error) { return append(dst, d.text()...), nil }
