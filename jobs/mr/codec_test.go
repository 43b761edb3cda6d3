package mr

import (
	"bytes"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// ascends checks that each value comes back, even after others have been decoded, and
// that the encodings are in the same order.
func ascends[T any](t *testing.T, values ...T) {
	t.Helper()
	c := codecFor[T]()
	encode, decode := c.encoder(), c.decoder(new(slab))
	var before []byte
	var decoded []T
	for i, value := range values {
		data := bytes.Clone(encode(value))
		require.True(t, i == 0 || bytes.Compare(before, data) < 0, "%#v is out of order", value)
		before, decoded = data, append(decoded, decode(data))
	}
	require.Equal(t, values, decoded)
}

// ascendsAnywhere also puts the values before other fields, in reverse, and in containers.
func ascendsAnywhere[T any](t *testing.T, values ...T) {
	t.Helper()
	type reversed struct {
		first T `mr:"desc"`
		then  T
	}
	var (
		pairs    []Pair[T, T]
		reverses []reversed
		arrays   [][2]T
		pointers = []*T{nil}
		lists    = [][]T{nil}
	)
	for i, a := range values {
		pointers, lists = append(pointers, &a), append(lists, []T{a})
		for _, b := range values {
			pairs, arrays, lists = append(pairs, Pair[T, T]{a, b}), append(arrays, [2]T{a, b}), append(lists, []T{a, b})
			reverses = append(reverses, reversed{values[len(values)-1-i], b})
		}
	}
	ascends(t, values...)
	ascends(t, pairs...)
	ascends(t, reverses...)
	ascends(t, arrays...)
	ascends(t, pointers...)
	ascends(t, lists...)
}

func TestEncodingsComeBackAndSortAsTheirValuesDo(t *testing.T) {
	type (
		name   string
		level  int16
		blob   []byte
		moment time.Time
		nested struct {
			Tags []string `mr:"desc"`
			Next *Pair[None, float32]
		}
	)
	early, late := time.Date(1066, 10, 14, 9, 0, 0, 0, time.UTC), time.Date(2500, 1, 1, 0, 0, 0, 1, time.UTC)
	ascendsAnywhere(t, false, true)
	ascendsAnywhere[int8](t, math.MinInt8, -1, 0, math.MaxInt8)
	ascendsAnywhere[level](t, math.MinInt16, -257, -256, -1, 0, 239, 240, 255, 256, math.MaxInt16)
	ascendsAnywhere[int32](t, math.MinInt32, 0, math.MaxInt32)
	ascendsAnywhere[int64](t, math.MinInt64, -1<<56-1, -1<<56, -2, 1<<56-1, 1<<56, math.MaxInt64)
	ascendsAnywhere(t, -1, 0, 1)
	ascendsAnywhere[uint8](t, 0, 1, 240, math.MaxUint8)
	ascendsAnywhere[uint16](t, 0, math.MaxUint16)
	ascendsAnywhere[uint32](t, 0, math.MaxUint32)
	ascendsAnywhere[uint64](t, 0, math.MaxInt64, math.MaxInt64+1, math.MaxUint64)
	ascendsAnywhere(t, math.Inf(-1), -1, -math.SmallestNonzeroFloat64, 0, math.SmallestNonzeroFloat64, math.MaxFloat64, math.Inf(1))
	ascendsAnywhere[float32](t, -math.MaxFloat32, 0, 0.1)
	ascendsAnywhere(t, "", "\x00", "\x00\x00", "\x00\x01", "\x00\xff", "\x01", "a", "a\x00", "a\x00\x01b", "ab", "\xff", "\xff\xfe")
	ascendsAnywhere[name](t, "", "a", "b")
	ascendsAnywhere(t, blob{0}, blob{0, 0}, blob{0, 1}, blob{0xff})
	ascendsAnywhere(t, time.Time{}, early, early.Add(1), late)
	ascendsAnywhere(t, moment(early), moment(late))
	ascendsAnywhere(t, None{})
	ascendsAnywhere(t, nested{Tags: []string{"b"}}, nested{Tags: []string{"a", "\x00"}}, nested{Tags: []string{"a"}}, nested{}, nested{Next: &Pair[None, float32]{Value: 1}})
}

func TestEqualKeysHaveOneEncoding(t *testing.T) {
	floats, times, now := codecFor[float64](), codecFor[time.Time](), time.Now()
	require.Equal(t, floats.encoder()(0), floats.encoder()(math.Copysign(0, -1)))
	require.Equal(t, floats.encoder()(math.NaN()), floats.encoder()(-math.NaN()))
	require.Equal(t, times.encoder()(now), times.encoder()(now.In(time.FixedZone("east", 3600))))
}
