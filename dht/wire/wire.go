// Package wire is the one encoding of Shoal's records and messages:
// deterministic CBOR, so that equal values hash and sign alike on every peer.
package wire

import (
	"fmt"

	"github.com/fxamacker/cbor/v2"
)

var encoder = must(encoding().EncMode())

// Limit bounds the elements of a list. An element may be one byte in a message
// and hundreds in memory, so a limit on bytes alone does not bound memory.
type Limit struct{ decoder cbor.DecMode }

// FewElements is the length of list that Few allows.
const FewElements = 2048

// The limits, for data from strangers, from volunteers and from members.
var (
	Few       = newLimit(FewElements)
	Many      = newLimit(1 << 17)
	Plentiful = newLimit(1 << 24)
)

func newLimit(elements int) Limit {
	// Error messages quote users' records, which need not be UTF-8.
	return Limit{must(cbor.DecOptions{MaxArrayElements: elements, UTF8: cbor.UTF8DecodeInvalid}.DecMode())}
}

func encoding() cbor.EncOptions {
	options := cbor.CoreDetEncOptions()
	options.Time = cbor.TimeRFC3339Nano
	return options
}

// Encode returns the encoding of v. It panics on a type that CBOR cannot
// hold, which no input can cause.
func Encode[T any](v T) []byte {
	return must(encoder.Marshal(v))
}

// Decode reads one value that fills data, which a member or this peer wrote.
func Decode[T any](data []byte) (T, error) { return DecodeWithin[T](Plentiful, data) }

// DecodeWithin is Decode for data from less trusted hands.
func DecodeWithin[T any](limit Limit, data []byte) (T, error) {
	var v T
	if err := limit.decoder.Unmarshal(data, &v); err != nil {
		return v, fmt.Errorf("malformed data: %w", err)
	}
	return v, nil
}

// CheckVersion refuses a format version other than the supported one.
func CheckVersion(format string, got, supported int) error {
	if got != supported {
		return fmt.Errorf("%s has format version %d, and this shoal reads version %d; use the same release of shoal everywhere",
			format, got, supported)
	}
	return nil
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
