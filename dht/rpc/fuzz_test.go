package rpc

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/wire"
)

func FuzzAMessageIsReceivedOrRefused(f *testing.F) {
	ctx := f.Context()
	streamOf := func(data *bytes.Buffer) *Stream {
		return &Stream{ctx: ctx, data: data, limit: 1 << 10, lists: wire.Few, heard: func() {}}
	}
	var seed bytes.Buffer
	require.NoError(f, Send(streamOf(&seed), []string{"one", "two"}))
	require.NoError(f, send(streamOf(&seed), message[[]string]{Error: fault.From(fault.Errorf(fault.Denied, "no"))}))
	f.Add(seed.Bytes())
	f.Add([]byte{0xff, 0xff, 0xff, 0xff})
	f.Add([]byte{0, 0, 0, 7, 0x82, 0xf6, 0x9a, 0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		for s := streamOf(bytes.NewBuffer(data)); ; {
			words, err := Receive[[]string](s)
			if err != nil {
				require.ErrorAs(t, err, new(*fault.Error))
				return
			}
			require.LessOrEqual(t, len(wire.Encode(words)), s.limit)
		}
	})
}
