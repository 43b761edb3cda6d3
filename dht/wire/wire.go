// Package wire is the one encoding of Shoal's records and messages:
// deterministic CBOR, so that equal values hash and sign alike on every peer.
package wire

import (
	"fmt"

	"github.com/fxamacker/cbor/v2"
)

// Counts are bounded by the size limit on each message, so this one is loose.
const maxElements = 1 << 26

var (
	encoder = must(encoding().EncMode())
	decoder = must(cbor.DecOptions{
		MaxArrayElements: maxElements,
		// Error messages quote users' records, which need not be UTF-8.
		UTF8: cbor.UTF8DecodeInvalid,
	}.DecMode())
)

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

// Decode reads one value that fills data.
func Decode[T any](data []byte) (T, error) {
	var v T
	if err := decoder.Unmarshal(data, &v); err != nil {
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
