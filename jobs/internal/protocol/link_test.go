package protocol

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFramesOfAnySizeCrossAWindow(t *testing.T) {
	const size = 16
	memory := make([]byte, size)
	fromA, toB := io.Pipe()
	fromB, toA := io.Pipe()
	a, b := NewConn(NewWindow(memory, fromB, toB)), NewConn(NewWindow(memory, fromA, toA))
	go func() { // b answers each frame twice
		for {
			kind, payload, err := b.Receive()
			if err != nil {
				return
			}
			payload = bytes.Clone(payload)
			b.Send(kind, payload)
			_ = b.link.Flush()
			b.Send(kind, payload)
		}
	}()
	defer func() { require.NoError(t, toB.Close()) }()
	for n := range 4 * size {
		kind, sent := []Kind{Data, Pairs}[n/3%2], bytes.Repeat([]byte{byte(n)}, n)
		a.Send(kind, sent)
		for range 2 {
			got, payload, err := a.Receive()
			require.NoError(t, err)
			require.Equal(t, kind, got)
			require.Equal(t, string(sent), string(payload))
		}
	}
}

func TestASignalPastTheWindowIsRefused(t *testing.T) {
	_, _, err := NewConn(NewWindow(make([]byte, 16), bytes.NewReader([]byte{34, 0, 0, 0}), io.Discard)).Receive()
	require.ErrorIs(t, err, ErrFrameSize)
}
