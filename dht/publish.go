package dht

import (
	"context"
	"errors"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

// keeperCount is how many members keep a topic. A writer waits for them and a
// reader asks them, which is how news is everywhere at once.
const keeperCount = 3

// Sign makes this peer the author of a record.
func (n *Node) Sign(r ledger.Record) ledger.Record { return r.Sign(n.config.Identity.Key) }

// Attest signs a message, for member.Signed to check.
func (n *Node) Attest(purpose string, message []byte) []byte {
	return member.Sign(n.config.Identity.Key, purpose, message)
}

// RequireMember refuses a peer that may not see names or jobs.
func (n *Node) RequireMember(id peer.ID) error {
	if role := n.View().Peer(id).Role; role < member.Member {
		return fault.Errorf(fault.Denied, "peer %s has the role %s, which gives no access to files or jobs; use a member's peer",
			n.View().Label(id), role)
	}
	return nil
}

// Publish syncs records here, on the keepers of each topic and on the
// witnesses, and returns the peers that have them, and all the records that
// came before. The rest of the cluster hears soon after. An error means that the
// records are nowhere.
func (n *Node) Publish(ctx context.Context, records []ledger.Record, topics []string, witnesses []peer.ID) ([]peer.ID, error) {
	if err := n.ledger.Add(records...); err != nil {
		return nil, err
	}
	told := n.visit(topics, witnesses, func(id peer.ID) error { return n.exchange.Share(ctx, id, records) })
	n.spawn(func(ctx context.Context) {
		rest := slices.DeleteFunc(n.host.Network().Peers(), func(id peer.ID) bool { return slices.Contains(told, id) })
		// Whoever misses this push finds out from its next probe.
		rpc.Each(rest, func(id peer.ID) error { return n.exchange.Push(ctx, id, records) })
	})
	return slices.Concat(told, []peer.ID{n.ID()}), nil
}

// Share returns once a peer has synced all that it may read of the ledger here.
func (n *Node) Share(ctx context.Context, id peer.ID) error { return n.exchange.Share(ctx, id, nil) }

// Refresh pulls the news from the keepers of the topics, so that the ledger has
// everything about them that was published by a peer that can reach them.
func (n *Node) Refresh(ctx context.Context, topics ...string) error {
	if err := n.RequireMember(n.ID()); err != nil {
		return err
	}
	n.visit(topics, nil, func(id peer.ID) error { return n.exchange.Pull(ctx, id) })
	return ctx.Err()
}

// PullAll reports whether it has pulled the news from every other member, of which
// there is at least one.
func (n *Node) PullAll(ctx context.Context) bool {
	var others []peer.ID
	for _, p := range n.View().Peers() {
		if p.ID != n.ID() && p.Role >= member.Member && p.Standing != member.Retired {
			if others = append(others, p.ID); !p.Up {
				return false
			}
		}
	}
	return len(others) > 0 && errors.Join(rpc.Each(others, func(id peer.ID) error { return n.exchange.Pull(ctx, id) })...) == nil
}

// CutOff reports whether news may be missing here, as more of the other members
// are out of reach than in it.
func (n *Node) CutOff() bool {
	up, down := n.Others()
	// A newcomer that knows of nobody has yet to reach its cluster.
	return down > up || len(n.View().Peers()) == 1 && len(n.config.Identity.Chain) > 0
}

// Others counts the other members that are in reach, and those that are not.
func (n *Node) Others() (up, down int) {
	for _, p := range n.View().Peers() {
		switch {
		case p.ID == n.ID() || p.Role < member.Member || p.Standing == member.Retired:
		case p.Up:
			up++
		default:
			down++
		}
	}
	return up, down
}

// visit calls fn for the topics' keepers and the extra peers, this one excepted,
// and returns those for which it worked. The next nearest member stands in for
// a keeper that fails.
func (n *Node) visit(topics []string, extra []peer.ID, fn func(peer.ID) error) (reached []peer.ID) {
	failed := map[peer.ID]bool{}
	for {
		view := n.View().Trusted()
		wanted := slices.Clone(extra)
		for _, topic := range topics {
			if topic == ledger.Everyone {
				wanted = append(wanted, view.IDs()...)
			}
			nearest := slices.DeleteFunc(view.Nearest(topic, keeperCount+len(failed)), func(id peer.ID) bool { return failed[id] })
			wanted = append(wanted, nearest[:min(len(nearest), keeperCount)]...)
		}
		slices.Sort(wanted)
		wanted = slices.DeleteFunc(slices.Compact(wanted), func(id peer.ID) bool {
			return id == n.ID() || failed[id] || slices.Contains(reached, id)
		})
		if len(wanted) == 0 {
			return reached
		}
		for i, err := range rpc.Each(wanted, fn) {
			if err != nil {
				n.Log().Debug("cannot exchange records", "peer", view.Label(wanted[i]), "error", err)
				failed[wanted[i]] = true
			} else {
				reached = append(reached, wanted[i])
			}
		}
	}
}

func (n *Node) pull(ctx context.Context, from peer.ID) {
	if err := n.exchange.Pull(ctx, from); err != nil && ctx.Err() == nil {
		n.Log().Debug("cannot pull records", "peer", n.View().Label(from), "error", err)
	}
}
