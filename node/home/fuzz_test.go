package home

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/wire"
)

func FuzzAHomesFilesAreRefusedOrCanBeSavedAgain(f *testing.F) {
	f.Add(wire.Encode(versioned[Membership]{formatVersion, Membership{Identity: member.Found()}}))
	f.Add([]byte(`{"version":1,"value":{"slots":2,"trash":"7d","tags":["gpu"],"allow_exec":"members","upnp":true}}`))
	f.Add([]byte(`{"version":2}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		h := Home(t.TempDir())
		for _, name := range []string{"identity", "settings.json"} {
			require.NoError(t, os.WriteFile(h.path(name), data, 0o600))
		}
		if m, err := h.Membership(); err == nil {
			require.NotNil(t, m, "the peer would found a new cluster")
			require.NoError(t, h.SaveMembership(*m))
			again, err := h.Membership()
			require.NoError(t, err)
			require.Equal(t, wire.Encode(m), wire.Encode(again))
		}
		if settings, err := h.Settings(); err == nil {
			require.NoError(t, h.SaveSettings(settings))
			again, err := h.Settings()
			require.NoError(t, err)
			require.Equal(t, settings, again)
		}
	})
}
