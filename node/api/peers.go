package api

import (
	"net/http"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
)

// Peer describes one peer, as the peer that is asked sees it.
type Peer struct {
	ID        string   `json:"id"`
	Name      string   `json:"name"`
	Role      string   `json:"role"`
	Zone      string   `json:"zone"`
	State     string   `json:"state"` // up, leaving or down
	Route     string   `json:"route"` // self, direct, relayed or none
	Via       string   `json:"via"`   // the ID of the relay
	Slots     int      `json:"slots"`
	Platform  string   `json:"platform"` // whose native job code it runs, if any
	Tags      []string `json:"tags"`
	AllowExec string   `json:"allow_exec"` // whose commands it runs: admins, members or off
	Running   int      `json:"running"`
	Addresses []string `json:"addresses"`
	Relays    []string `json:"relays"` // through which it can be dialled too
}

func (s server) listPeers(r *http.Request) ([]Peer, error) {
	view := s.peers.View()
	s.peers.Survey(r.Context(), slices.DeleteFunc(view.IDs(), func(id peer.ID) bool { return !view.Peer(id).Up }))
	var peers []Peer
	for _, p := range s.peers.View().Peers() {
		if p.Standing == member.Retired {
			continue
		}
		info := Peer{ID: p.ID.String(), Name: p.Name, Role: p.Role.String(), Zone: p.Zone, State: "down", Route: "none", Slots: p.Slots, Platform: p.Platform}
		if info.Tags, info.AllowExec = append([]string{}, p.Tags...), "off"; p.Exec >= member.Member {
			info.AllowExec = p.Exec.String() + "s"
		}
		route, connected := s.peers.Route(p.ID)
		if p.Up {
			info.State, info.Running = "up", s.peers.Running(p.ID)
		}
		if p.Up && p.Standing == member.Leaving {
			info.State = "leaving"
		}
		switch {
		case p.ID == s.peers.ID():
			info.Route = "self"
		case p.Up && route.Via != "":
			info.Route, info.Via = "relayed", route.Via.String()
		case p.Up && connected:
			info.Route = "direct"
		}
		info.Relays = texts(p.Relays)
		for _, addr := range p.Addrs {
			info.Addresses = append(info.Addresses, addr.String())
		}
		peers = append(peers, info)
	}
	return peers, nil
}

// InviteRequest asks for a token.
type InviteRequest struct {
	Role    string     `json:"role"`
	Expires *time.Time `json:"expires"` // null means never
}

// Invite is a token and what it is good for.
type Invite struct {
	Token   string     `json:"token"`
	Role    string     `json:"role"`
	Expires *time.Time `json:"expires"`
	Reach   Reach      `json:"reach"`
}

// Reach says from how far a token's addresses can be dialled.
type Reach string

// The reaches.
const (
	Loopback Reach = "loopback"
	Private  Reach = "private"
	Public   Reach = "public"
)

func (s server) invite(r *http.Request) (Invite, error) {
	request, err := readJSON[InviteRequest](r)
	if err != nil {
		return Invite{}, err
	}
	role, err := member.ParseRole(request.Role)
	if err != nil {
		return Invite{}, fault.Errorf(fault.Invalid, "%v", err)
	}
	var expires time.Time
	if request.Expires != nil {
		expires = *request.Expires
	}
	token, err := s.peers.Invite(role, expires)
	if err != nil {
		return Invite{}, err
	}
	invite := Invite{Token: token.Text(), Role: request.Role, Expires: request.Expires, Reach: Loopback}
	for _, contact := range token.Contacts {
		for _, addr := range contact.Addrs {
			if manet.IsPublicAddr(addr) {
				invite.Reach = Public
			} else if !manet.IsIPLoopback(addr) && invite.Reach == Loopback {
				invite.Reach = Private
			}
		}
	}
	return invite, nil
}
