package protocol

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzFramesFromAProcessStayWithinTheirLimits(f *testing.F) {
	frame := []byte{byte(Pairs), 2, 0, 0, 0, 'o', 'k'}
	f.Add(frame, []byte{byte(2 * len(frame)), 0, 0, 0})
	f.Add([]byte{byte(Pairs), 0xff, 0xff, 0xff, 0xff}, []byte{0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, frames, signals []byte) {
		for _, link := range []Link{Pipes(bytes.NewReader(frames), io.Discard), NewWindow(bytes.Clone(frames), bytes.NewReader(signals), io.Discard)} {
			for conn := NewConn(link); ; {
				_, payload, err := conn.Receive()
				if err != nil {
					break
				}
				require.LessOrEqual(t, len(payload), min(maxFrame, len(frames)*(1+len(signals))))
			}
		}
	})
}
