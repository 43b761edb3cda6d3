package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

func (a *app) doctorCommand() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "doctor",
		Short: "Say who can reach whom, and what to change",
		Args:  arguments(0, 0),
		RunE: a.withClient(func(command *cobra.Command, c *client.Client, _ []string) error {
			d, err := c.Diagnose(command.Context())
			if err != nil {
				return err
			}
			if slices.SortStableFunc(d.Peers, func(a, b api.Outlook) int { return cmp.Compare(a.Name, b.Name) }); a.json {
				return printJSON(d)
			}
			err = outlookTable(d.Peers).print()
			for i := 0; i < len(d.Findings) && err == nil; i++ {
				_, err = fmt.Printf("\n%s%s\n", strings.ToUpper(d.Findings[i][:1]), printable(d.Findings[i][1:]))
			}
			return err
		}),
	})
}

func outlookTable(peers []api.Outlook) *table {
	names := map[string]string{}
	for _, p := range peers {
		names[p.ID] = member.Label(p.Name, p.ID)
	}
	list := func(ids []string) string {
		const most = 3
		if len(ids) > most {
			return counted(len(ids), "peer", "peers")
		}
		var all []string
		for _, id := range ids {
			all = append(all, names[id])
		}
		slices.Sort(all)
		return cmp.Or(strings.Join(all, " "), "-")
	}
	rows := table{{"PEER", "DIRECT", "BY RELAY", "CANNOT REACH", "ITS RELAYS"}}
	for _, p := range peers {
		if p.Answered {
			rows.add(names[p.ID], strconv.Itoa(len(p.Direct)), list(p.Relayed), list(p.Lost), list(p.Relays))
		} else {
			rows.add(names[p.ID], "?", "?", "?", list(p.Relays))
		}
	}
	return &rows
}
