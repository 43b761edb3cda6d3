package dht

import (
	"context"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/rpc"
)

const (
	// briefly is for those who wait at a prompt, and fully for a dial to take its course.
	briefly, fully = time.Second, silenceLimit + time.Second
	// In a larger cluster than meshed, peers tell only of the routes that they have, as trying all would connect every pair.
	meshed = 64
)

var outlookMethod = rpc.Method[rpc.None, Outlook]{Name: "outlook", Role: member.Volunteer, Limit: 1 << 20}

// Outlook is the cluster as one peer reaches it.
type Outlook struct {
	Routes []Route
	Lost   []peer.ID
	// Ahead is how far its clock is ahead of the asker's, give or take a round trip.
	Ahead time.Duration `cbor:"-"`
	Clock int64         // in Unix milliseconds
}

// Survey probes the given peers now, and waits briefly for their answers.
func (n *Node) Survey(ctx context.Context, peers []peer.ID) { n.survey(ctx, peers, briefly) }

func (n *Node) survey(ctx context.Context, peers []peer.ID, patience time.Duration) {
	done := make(chan struct{})
	n.spawn(func(ctx context.Context) {
		defer close(done)
		rpc.Each(peers, func(id peer.ID) error {
			n.ping(ctx, id)
			return nil
		})
	})
	select {
	case <-done:
	case <-ctx.Done():
	case <-time.After(patience):
	}
}

// Running returns how many tasks a peer last said that it was running.
func (n *Node) Running(id peer.ID) (tasks int) {
	n.roster.with(id, func(l *link) { tasks = l.running })
	return tasks
}

func (n *Node) live() []peer.ID {
	view := n.View()
	return slices.DeleteFunc(view.IDs(), func(id peer.ID) bool { return !view.Peer(id).Up || view.Peer(id).Standing == member.Retired })
}

func (n *Node) handleOutlook(ctx context.Context, _ peer.ID, _ rpc.None) (o Outlook, _ error) {
	if live := n.live(); len(live) <= meshed {
		n.survey(ctx, live, fully)
	}
	for _, p := range n.View().Peers() {
		if route, connected := n.Route(p.ID); connected {
			o.Routes = append(o.Routes, route)
		} else if !p.Up && p.Standing != member.Retired {
			o.Lost = append(o.Lost, p.ID)
		}
	}
	o.Clock = n.Now().UnixMilli()
	return o, nil
}

// Outlooks asks every live peer, this one too, and leaves out those that do not answer.
func (n *Node) Outlooks(ctx context.Context) map[peer.ID]Outlook {
	live, all := n.live(), map[peer.ID]Outlook{}
	for i, o := range rpc.Each(live, func(id peer.ID) *Outlook {
		o, err := outlookMethod.Call(ctx, n.endpoint, id, rpc.None{})
		if o.Ahead = time.UnixMilli(o.Clock).Sub(n.Now()); err != nil {
			return nil
		}
		return &o
	}) {
		if o != nil {
			all[live[i]] = *o
		}
	}
	return all
}
