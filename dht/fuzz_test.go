package dht

import (
	"testing"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/multiformats/go-multiaddr"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/wire"
)

func FuzzAPeersRecordIsRefusedOrCanBeDialled(f *testing.F) {
	addrs, err := ParseAnnounce("shop.example.org:7420")
	require.NoError(f, err)
	addrs = append(addrs, multiaddr.StringCast("/ip6/2001:db8::1/tcp/1"))
	f.Add(wire.Encode(card{Profile: member.Profile{Name: "a", Slots: 2, Addrs: addrs, Relays: []peer.ID{member.NewKey().ID}}}))
	f.Add(wire.Encode(card{Profile: member.Profile{Addrs: []multiaddr.Multiaddr{nil, multiaddr.StringCast("/p2p-circuit")}}}))
	f.Fuzz(func(t *testing.T, body []byte) {
		c, err := readCard(ledger.Record{Subject: peerSubject, Body: body})
		if err != nil {
			return
		}
		require.Len(t, rankDials(nobody{})(c.Profile.Addrs), len(c.Profile.Addrs))
		for _, addr := range c.Profile.Addrs {
			require.LessOrEqual(t, reachOf(addr, nil), public)
		}
		for _, addr := range through(c.Profile.Relays) {
			require.Contains(t, c.Profile.Relays, relayOf(addr))
		}
	})
}
