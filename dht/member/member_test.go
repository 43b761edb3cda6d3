package member

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	kbucket "github.com/libp2p/go-libp2p-kbucket"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/multiformats/go-multiaddr"
	"github.com/stretchr/testify/require"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func invite(t *testing.T, issuer Identity, role Role) Token {
	t.Helper()
	token, err := issuer.Invite(role, noon.Add(time.Hour), []Contact{{ID: issuer.Key.ID, Addrs: []multiaddr.Multiaddr{multiaddr.StringCast("/ip4/127.0.0.1/tcp/1")}}})
	require.NoError(t, err)
	return token
}

func join(t *testing.T, token Token, sponsor Identity) Identity {
	t.Helper()
	key := NewKey()
	chain, err := sponsor.Admit(token.Apply(key.ID), noon)
	require.NoError(t, err)
	return Identity{Key: key, Cluster: sponsor.Cluster, Chain: chain}
}

func TestASponsorNeedNotKnowTheIssuer(t *testing.T) {
	founder := Found()
	issuer, sponsor := join(t, invite(t, founder, Admin), founder), join(t, invite(t, founder, Member), founder)
	for _, role := range []Role{Volunteer, Member, Admin} {
		newcomer := join(t, invite(t, issuer, role), sponsor)
		got, err := newcomer.Chain.Role(founder.Cluster, newcomer.Key.ID)
		require.NoError(t, err)
		require.Equal(t, role, got)
	}
}

func TestNobodyGivesOutMoreThanTheyHave(t *testing.T) {
	founder := Found()
	member, volunteer := join(t, invite(t, founder, Member), founder), join(t, invite(t, founder, Volunteer), founder)
	_, err := member.Invite(Admin, time.Time{}, nil)
	require.ErrorContains(t, err, "may not give out")
	_, err = volunteer.Invite(Volunteer, time.Time{}, nil)
	require.ErrorContains(t, err, "may not give out")

	selfPromotion := invite(t, member, Member)
	selfPromotion.Invite.Role, selfPromotion.Invite.Signature = Admin, nil
	selfPromotion.Invite.Signature = Sign(member.Key, "invite", selfPromotion.Invite)
	_, err = founder.Admit(selfPromotion.Apply(NewKey().ID), noon)
	require.ErrorContains(t, err, "may not give out")

	_, err = volunteer.Admit(invite(t, founder, Member).Apply(NewKey().ID), noon)
	require.ErrorContains(t, err, "not signed by a member")
}

func TestBadApplicationsAreRefused(t *testing.T) {
	founder, newcomer := Found(), NewKey().ID
	token := invite(t, founder, Volunteer)
	_, err := founder.Admit(token.Apply(newcomer), noon.Add(2*time.Hour))
	require.ErrorContains(t, err, "expired")
	_, err = Found().Admit(token.Apply(newcomer), noon)
	require.ErrorContains(t, err, "another cluster")

	for name, tamper := range map[string]func(*Application){
		"role":   func(a *Application) { a.Invite.Role = Admin },
		"expiry": func(a *Application) { a.Invite.Expires = 0 },
		"peer":   func(a *Application) { a.Peer = NewKey().ID },
	} {
		application := token.Apply(newcomer)
		tamper(&application)
		_, err = founder.Admit(application, noon)
		require.ErrorContains(t, err, "signature is wrong", name)
	}
}

func TestAChainProvesOnlyItsOwnPeer(t *testing.T) {
	founder := Found()
	member := join(t, invite(t, founder, Member), founder)
	_, err := member.Chain.Role(founder.Cluster, NewKey().ID)
	require.ErrorContains(t, err, "not admitted")
	_, err = member.Chain.Role(Found().Cluster, member.Key.ID)
	require.ErrorContains(t, err, "another cluster")
}

func TestTokensSurviveWrappingAndShowAnyDamage(t *testing.T) {
	token := invite(t, Found(), Member)
	text := token.Text()
	parsed, err := ParseToken(" " + text[:70] + "\r\n" + text[70:] + "\n")
	require.NoError(t, err)
	require.Equal(t, text, parsed.Text())

	for i := range len(text) {
		_, err := ParseToken(text[:i])
		require.Error(t, err, "cut at %d", i)
		swapped := "A"
		if text[i] == 'A' {
			swapped = "B"
		}
		_, err = ParseToken(text[:i] + swapped + text[i+1:])
		require.Error(t, err, "changed at %d", i)
	}
	_, err = ParseToken(strings.Replace(text, "shoal1", "shoal7", 1))
	require.ErrorContains(t, err, "format version 7")
}

func TestNearestIsKademliasOrderAmongTrustedPeers(t *testing.T) {
	var view View
	var trusted []peer.ID
	for i := range 40 {
		p := Peer{ID: NewKey().ID, Role: Role(1 + i%3), Up: i%5 != 0}
		if view = view.With(p); p.Up && p.Role >= Member {
			trusted = append(trusted, p.ID)
		}
	}
	for i := range 20 {
		key := strconv.Itoa(i)
		require.Equal(t, kbucket.SortClosestPeers(trusted, kbucket.ConvertKey(key))[:5], view.Trusted().Nearest(key, 5))
	}
}

func TestRankedIsKademliasOrderAtEverySize(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var view View
	for range 100 {
		keys := []string{strconv.Itoa(random.Int()), strconv.Itoa(random.Int())}
		for _, p := range view.Peers()[:min(1, len(view.Peers()))] {
			keys = append(keys, string(p.ID)) // at no distance
		}
		for _, key := range keys {
			ranked := []peer.ID{}
			for p := range view.Ranked(PositionOf(key)) {
				ranked = append(ranked, p.ID)
			}
			require.Equal(t, kbucket.SortClosestPeers(view.IDs(), kbucket.ConvertKey(key)), ranked)
		}
		view = view.With(Peer{ID: peer.ID(strconv.Itoa(random.Int()))})
	}
}

func TestBalancedKeysShareTheKeySpaceMoreEvenly(t *testing.T) {
	const clusters, size, keys = 12, 16, 1000
	fullest := func(next func([]peer.ID) Key) (mean float64) {
		for range clusters {
			var view View
			for range size {
				view = view.With(Peer{ID: next(view.IDs()).ID})
			}
			loads := make([]int, size)
			for key := range keys {
				loads[slices.Index(view.IDs(), view.Nearest(strconv.Itoa(key), 1)[0])]++
			}
			mean += float64(slices.Max(loads)) * size / keys / clusters
		}
		return mean
	}
	// The fullest peer has about 1.3 times its share, against 2.9 for random keys.
	require.Less(t, fullest(BalancedKey), 0.75*fullest(func([]peer.ID) Key { return NewKey() }))
}
