package api

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/shoalmr/shoal/dht"
	"github.com/shoalmr/shoal/dht/member"
)

// Diagnosis says who can reach whom, and what to change.
type Diagnosis struct {
	Peers    []Outlook `json:"peers"`
	Findings []string  `json:"findings"`
}

// Outlook is how one peer reaches the others, which are given by their IDs.
type Outlook struct {
	ID       string   `json:"id"`
	Name     string   `json:"name"`
	Answered bool     `json:"answered"`
	Direct   []string `json:"direct"`
	Relayed  []string `json:"relayed"`
	Lost     []string `json:"lost"`
	Relays   []string `json:"relays"` // through which it can be reached
}

const (
	// wrongClock is how far off a clock must be to matter, which is only for invites and the times shown.
	wrongClock = 5 * time.Minute
	namedPeers = 5
)

func texts(ids []peer.ID) []string {
	all := make([]string, len(ids))
	for i, id := range ids {
		all[i] = id.String()
	}
	return all
}

func (s server) doctor(r *http.Request) (Diagnosis, error) {
	outlooks := s.peers.Outlooks(r.Context())
	return diagnose(s.peers.View(), outlooks), nil
}

// symptoms are the peers that have each.
type symptoms struct {
	silent, relayed, cutOff, hanging, offTime map[peer.ID]bool
	admins                                    []peer.ID
}

func diagnose(view member.View, outlooks map[peer.ID]dht.Outlook) Diagnosis {
	d := Diagnosis{Findings: []string{}}
	s := symptoms{silent: map[peer.ID]bool{}, relayed: map[peer.ID]bool{}, cutOff: map[peer.ID]bool{}, hanging: map[peer.ID]bool{}, offTime: map[peer.ID]bool{}}
	relaying := view.Relaying()
	for _, p := range view.Peers() {
		if p.Standing == member.Retired {
			continue
		}
		o, answered := outlooks[p.ID]
		var direct, relayed []peer.ID
		for _, route := range o.Routes {
			if route.Via == "" {
				direct = append(direct, route.Peer)
			} else {
				relayed = append(relayed, route.Peer)
			}
		}
		d.Peers = append(d.Peers, Outlook{p.ID.String(), p.Name, answered, texts(direct), texts(relayed), texts(o.Lost), texts(p.Relays)})
		s.silent[p.ID], s.relayed[p.ID], s.offTime[p.ID] = !answered, len(relayed) > 0, o.Ahead.Abs() > wrongClock
		s.cutOff[p.ID] = slices.ContainsFunc(o.Lost, func(id peer.ID) bool { _, up := outlooks[id]; return up })
		s.hanging[p.ID] = answered && len(p.Relays) == 1 && !relaying[p.ID] && !slices.ContainsFunc(p.Addrs, manet.IsPublicAddr)
		if p.Role == member.Admin {
			s.admins = append(s.admins, p.ID)
		}
	}
	const open = "forward its port (7420 by default) for TCP and UDP and give it --announce HOST:PORT, or give it --upnp"
	for _, f := range []struct {
		peers map[peer.ID]bool
		text  string
	}{
		{s.silent, "out of reach from here: %s; if one is running, it can dial no peer that this one can, so open one peer to all: " + open},
		{s.cutOff, "unable to reach some peers that are up: %s; they have no relay that both ends can dial, so open one peer to all: " + open},
		{s.relayed, "sending through a relay, which costs that peer's bandwidth: %s; no hole has been punched yet; if that lasts, see that the relay can be dialled by UDP too, or open one of each pair: " + open},
		{s.hanging, "reachable from other networks through one relay only: %s; so that it can be lost, open a second peer: " + open},
		{s.offTime, "with a clock over five minutes from this one's: %s; stored data and jobs are safe, but invites expire by the clock"},
	} {
		if named := name(view, f.peers); named != "" {
			d.Findings = append(d.Findings, fmt.Sprintf(f.text, named))
		}
	}
	if len(s.admins) == 1 {
		d.Findings = append(d.Findings, fmt.Sprintf("the only admin: %s; if it is lost no other can be made, so keep the token of 'shoal invite --role admin --expires never' somewhere safe", view.Label(s.admins[0])))
	}
	return d
}

func name(view member.View, marked map[peer.ID]bool) string {
	var labels []string
	for id := range maps.Keys(marked) {
		if marked[id] {
			labels = append(labels, view.Label(id))
		}
	}
	if slices.Sort(labels); len(labels) > namedPeers {
		labels = append(labels[:namedPeers], fmt.Sprintf("and %d more", len(labels)-namedPeers))
	}
	return strings.Join(labels, ", ")
}
