package member

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"testing"
	"time"

	"github.com/multiformats/go-multiaddr"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/wire"
)

func fuzzToken(f *testing.F, issuer Identity) Token {
	contact := Contact{ID: issuer.Key.ID, Addrs: []multiaddr.Multiaddr{multiaddr.StringCast("/ip4/192.0.2.1/tcp/7420")}}
	token, err := issuer.Invite(Member, time.Time{}, []Contact{contact})
	require.NoError(f, err)
	return token
}

func FuzzATokenThatIsReadCanBeUsed(f *testing.F) {
	token := fuzzToken(f, Found())
	f.Add(wire.Encode(token))
	f.Add([]byte(token.Text()))
	f.Add([]byte{0x84, 0xf6, 0xf6, 0xf6, 0xf6})
	f.Fuzz(func(t *testing.T, data []byte) {
		sealed := binary.BigEndian.AppendUint32(data[:len(data):len(data)], crc32.ChecksumIEEE(data))
		for _, text := range []string{string(data), "shoal1-" + base64.RawURLEncoding.EncodeToString(sealed)} {
			if token, err := ParseToken(text); err == nil {
				again, err := ParseToken(token.Text())
				require.NoError(t, err)
				require.Equal(t, wire.Encode(token.Apply(token.Key.ID)), wire.Encode(again.Apply(token.Key.ID)))
			}
		}
	})
}

func FuzzNoApplicationButTheInvitedOneIsAdmitted(f *testing.F) {
	founder := Found()
	invited := fuzzToken(f, founder).Apply(NewKey().ID)
	f.Add([]byte{}, 0)
	f.Add([]byte{1}, 60)
	f.Add([]byte{0, 0x80, 3}, 200)
	// The input is a change to an application, since the keys differ from run to run.
	f.Fuzz(func(t *testing.T, change []byte, at int) {
		data := wire.Encode(invited)
		for i, bits := range change {
			data[(uint(at)+uint(i))%uint(len(data))] ^= bits
		}
		application, err := wire.DecodeWithin[Application](wire.Few, data)
		if err != nil {
			return
		}
		if chain, err := founder.Admit(application, time.Now()); err == nil {
			role, err := chain.Role(founder.Cluster, invited.Peer)
			require.NoError(t, err)
			require.Equal(t, Member, role)
			require.Equal(t, invited.Invite, application.Invite)
		}
	})
}
