package place

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	kbucket "github.com/libp2p/go-libp2p-kbucket"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/member"
)

// inZones returns a live member for each letter, which is its zone.
func inZones(zones string) (peers []member.Peer) {
	for i, zone := range strings.Split(zones, "") {
		peers = append(peers, member.Peer{ID: peer.ID(zone + strconv.Itoa(i)), Role: member.Member, Up: true, Profile: member.Profile{Zone: zone}})
	}
	return peers
}

// eachBlock passes check the holders of many blocks, and all the peers, nearest first.
func eachBlock(peers []member.Peer, policy Policy, check func(holders, ranked []peer.ID)) {
	view := member.NewView(peers)
	for i := range 100 {
		key := strconv.Itoa(i)
		check(Place(view, member.PositionOf(key), policy, Live), kbucket.SortClosestPeers(view.IDs(), kbucket.ConvertKey(key)))
	}
}

func within(zone string, ids []peer.ID) []peer.ID {
	return slices.DeleteFunc(slices.Clone(ids), func(id peer.ID) bool { return !strings.HasPrefix(string(id), zone) })
}

func TestWithoutZonesTheNearestPeersHoldABlock(t *testing.T) {
	for _, zones := range []string{"abcdefgh", "aaaaaaaa", "ab"} { // a peer without a zone is in one of its own
		eachBlock(inZones(zones), Policy{Copies: 3}, func(holders, ranked []peer.ID) {
			require.Equal(t, ranked[:min(3, len(ranked))], holders)
		})
	}
}

func TestCopiesSpreadOverZonesAndAreNearestWithinEach(t *testing.T) {
	for copies, shares := range map[int][]int{2: {0, 1, 1}, 3: {1, 1, 1}, 4: {1, 1, 2}, 5: {1, 2, 2}, 7: {1, 2, 4}, 20: {1, 2, 6}} {
		eachBlock(inZones("aaaaaabbc"), Policy{Copies: copies}, func(holders, ranked []peer.ID) {
			var got []int
			for _, zone := range []string{"a", "b", "c"} {
				here := within(zone, holders)
				require.Equal(t, within(zone, ranked)[:len(here)], here)
				got = append(got, len(here))
			}
			require.ElementsMatch(t, shares, got)
			require.Equal(t, ranked[0], holders[0])
		})
	}
}

func TestAPinnedBlockStaysInItsZoneEvenIfThatIsTooSmall(t *testing.T) {
	for zone, copies := range map[string]int{"a": 3, "b": 2, "z": 0} {
		eachBlock(inZones("aaaaabbc"), Policy{Copies: 3, Zone: zone}, func(holders, ranked []peer.ID) {
			require.Equal(t, within(zone, ranked)[:copies], holders)
		})
	}
}

func TestPeersThatCannotKeepACopyArePassedOver(t *testing.T) {
	peers := inZones("xxxxxaaaa")
	peers[0].Role = member.Volunteer
	peers[1].Standing = member.Leaving
	peers[2].Standing = member.Retired
	peers[3].Diskless = true
	peers[4].Up = false
	peers[5].Role = member.Admin
	eachBlock(peers, Policy{Copies: 3}, func(holders, ranked []peer.ID) {
		require.Equal(t, within("a", ranked)[:3], holders)
	})
}

func TestTheStrongestPoliciesAreOneForEachZone(t *testing.T) {
	require.Equal(t, []Policy{{Copies: 3}, {Copies: 2, Zone: "a"}},
		Strongest([]Policy{{Copies: 1, Zone: "a"}, {Copies: 1}, {Copies: 2, Zone: "a"}, {Copies: 3}, {Copies: 2}}))
}
