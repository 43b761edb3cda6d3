package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

func label(p api.Peer) string { return member.Label(p.Name, p.ID) }

// labels returns how to show a peer, given its ID.
func labels(peers []api.Peer) func(id string) string {
	names := map[string]string{}
	for _, p := range peers {
		names[p.ID] = p.Name
	}
	return func(id string) string { return member.Label(names[id], id) }
}

// zoneText shows a zone, unless it is the peer's own.
func zoneText(zone, id string) string {
	if zone == id {
		return "-"
	}
	return zone
}

func sortByName(peers []api.Peer) {
	slices.SortStableFunc(peers, func(a, b api.Peer) int { return cmp.Compare(a.Name, b.Name) })
}

func (a *app) peersCommand() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "peers",
		Short: "List the cluster's peers",
		Args:  arguments(0, 0),
		RunE: a.withClient(func(command *cobra.Command, c *client.Client, _ []string) error {
			peers, err := c.Peers(command.Context())
			if err != nil {
				return err
			}
			if sortByName(peers); a.json {
				return printJSON(peers)
			}
			rows := table{{"NAME", "ROLE", "STATE", "ROUTE", "TASKS", "ZONE", "TAGS", "EXEC", "ID"}}
			name := labels(peers)
			for _, p := range peers {
				if p.Via != "" {
					p.Route += " by " + name(p.Via)
				}
				rows.add(p.Name, p.Role, p.State, p.Route, fmt.Sprintf("%d/%d", p.Running, p.Slots), zoneText(p.Zone, p.ID), cmp.Or(strings.Join(p.Tags, ","), "-"), p.AllowExec, p.ID)
			}
			return rows.print()
		}),
	})
}

func (a *app) leaveCommand() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "leave",
		Short: "Hand this peer's blocks on, then retire and stop it",
		Long: `Hand this peer's blocks on, then retire and stop it. If they cannot all be made
safe elsewhere, or on Ctrl-C, the peer stays as it was.`,
		Args: arguments(0, 0),
		RunE: a.withClient(func(command *cobra.Command, c *client.Client, _ []string) error {
			h, err := a.home()
			if err != nil {
				return err
			}
			bars := newProgress()
			show := bars.gauge("leave")
			left, err := c.Leave(command.Context(), func(left blocks.Left) { show(left.Bytes, left.Total) })
			if bars.finish(); err == nil {
				err = awaitStop(command.Context(), h)
			}
			if err != nil {
				return err
			}
			notef("the peer has left and stopped; its %s safe on other peers", counted(left.Blocks, "block is", "blocks are"))
			if left.Short > 0 {
				notef("%s fewer copies than wanted, until more peers are up", counted(left.Short, "block has", "blocks have"))
			}
			return reportJSON(a, left)
		}),
	})
}

func (a *app) inviteCommand() *cobra.Command {
	command := a.reports(&cobra.Command{
		Use:   "invite",
		Short: "Print a token with which other machines can join",
		Args:  arguments(0, 0),
	})
	roleName := command.Flags().String("role", member.Member.String(), "volunteer, member or admin")
	expires := command.Flags().String("expires", "24h", "how long the token is good for, or never")
	command.RunE = func(*cobra.Command, []string) error {
		role, err := member.ParseRole(*roleName)
		if err != nil {
			return usageError{err}
		}
		request, until := api.InviteRequest{Role: *roleName}, "for ever"
		if *expires != "never" {
			life, err := time.ParseDuration(*expires)
			if err != nil || life <= 0 {
				return usagef("--expires takes a time such as 30m or 24h, or never")
			}
			request.Expires = new(time.Now().Add(life))
			until = "until " + request.Expires.Format(timeLayout)
		}
		c, err := a.client()
		if err != nil {
			return err
		}
		invite, err := c.Invite(command.Context(), request)
		if err != nil {
			return err
		}
		notef("any machine can join with this token %s, by 'shoal up --detach --join TOKEN'", until)
		notef("keep it secret: it grants the role %s, which may %s", role, role.Grants())
		switch invite.Reach {
		case api.Loopback:
			notef("warning: the token's addresses are all loopback, so only peers on this machine can join")
		case api.Private:
			notef("warning: the token's addresses are all private, so only machines on this network can join")
		case api.Public:
		}
		if a.json {
			return printJSON(invite)
		}
		_, err = fmt.Println(invite.Token)
		return err
	}
	return command
}
