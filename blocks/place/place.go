// Package place is the one rule for where a block lives. It is pure.
package place

import (
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/member"
)

// Limits on the number of copies.
const (
	DefaultCopies = 3
	MaxCopies     = 64
)

// Policy says what placement a block wants.
type Policy struct {
	Copies int
	Avoid  []peer.ID // peers that have just failed to take it
}

// Place returns the live members that should hold a block, nearest first. There
// are fewer than policy.Copies only if the cluster has no more.
func Place(view member.View, key string, policy Policy) []peer.ID {
	nearest := view.Trusted().Nearest(key, policy.Copies+len(policy.Avoid))
	nearest = slices.DeleteFunc(nearest, func(id peer.ID) bool { return slices.Contains(policy.Avoid, id) })
	return nearest[:min(len(nearest), policy.Copies)]
}

// Search returns every peer that may hold a block, likeliest first.
func Search(view member.View, key string) []peer.ID {
	return Place(view, key, Policy{Copies: len(view.Peers())})
}
