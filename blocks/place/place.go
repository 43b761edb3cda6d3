// Package place is the one rule for where a block lives. It is pure.
package place

import (
	"cmp"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/member"
)

// Limits of a policy.
const (
	DefaultCopies = 3
	MaxCopies     = 64
	MaxZone       = 64 // bytes
)

// Policy says what placement a block wants.
type Policy struct {
	_      struct{} `cbor:",toarray"`
	Copies int
	Zone   string // if set, the zone that every copy stays in
}

// Valid reports whether the policy is within the limits.
func (p Policy) Valid() bool { return p.Copies >= 1 && p.Copies <= MaxCopies && len(p.Zone) <= MaxZone }

// Strongest returns the policies that satisfy all the given ones: for each zone,
// the one with the most copies. It reorders its argument.
func Strongest(policies []Policy) []Policy {
	slices.SortFunc(policies, func(a, b Policy) int { return cmp.Or(cmp.Compare(a.Zone, b.Zone), b.Copies-a.Copies) })
	return slices.CompactFunc(policies, func(a, b Policy) bool { return a.Zone == b.Zone })
}

// Admits reports whether a peer is of the kind that may keep a copy.
func (p Policy) Admits(holder *member.Peer) bool {
	return holder.Role >= member.Member && holder.Standing == member.Staying && !holder.Diskless &&
		(p.Zone == "" || p.Zone == holder.Zone)
}

// Live is the usual test of a peer for Place.
func Live(p *member.Peer) bool { return p.Up }

// Place returns the peers that should hold a block: the nearest one of each zone,
// then the second nearest of each, and so on. It passes over those that are not
// usable, such as the dead and the full. There are fewer than policy.Copies only
// if the cluster has no more.
func Place(view member.View, at member.Position, policy Policy, usable func(*member.Peer) bool) []peer.ID {
	ids, zones := make([]peer.ID, 0, policy.Copies), make([]string, 0, policy.Copies)
	for share, grew := 1, true; grew && len(ids) < policy.Copies; share++ {
		grew = false
		for p := range view.Ranked(at) {
			if !policy.Admits(p) || count(zones, p.Zone) >= share || slices.Contains(ids, p.ID) || !usable(p) {
				continue
			}
			if ids, zones, grew = append(ids, p.ID), append(zones, p.Zone), true; len(ids) == policy.Copies {
				break
			}
		}
	}
	return ids
}

func count(zones []string, zone string) (n int) {
	for _, z := range zones {
		if z == zone {
			n++
		}
	}
	return n
}
