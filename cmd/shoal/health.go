package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

func (a *app) duCommand() *cobra.Command {
	command := a.reports(&cobra.Command{Use: "du [PATH...]", Short: "Show the size of each folder's files, counting one plain copy"})
	summary := command.Flags().BoolP("summarize", "s", false, "show only each PATH's total")
	command.RunE = a.withClient(func(_ *cobra.Command, c *client.Client, paths []string) error {
		return printList(a, func(show func(api.Use) error) error {
			return c.Use(command.Context(), client.Glob(paths...), *summary, show)
		}, func(use api.Use) string { return fmt.Sprintf("%7s  %s", sizeText(use.Size), use.Path) })
	})
	return acceptHumanFlag(command)
}

func (a *app) dfCommand() *cobra.Command {
	return acceptHumanFlag(a.reports(&cobra.Command{
		Use:   "df",
		Short: "Show the room for blocks on the live peers",
		Args:  arguments(0, 0),
		RunE: a.withClient(func(command *cobra.Command, c *client.Client, _ []string) error {
			room, err := c.Room(command.Context())
			if err != nil {
				return err
			} else if a.json {
				return printJSON(room)
			}
			rows := table{{"PEER", "ZONE", "SIZE", "USED", "FREE", "USE%"}}
			add := func(name, zone string, s api.Space) {
				rows.add(name, zone, sizeText(s.Size), sizeText(s.Used), sizeText(s.Free), fmt.Sprintf("%d%%", 100*s.Used/max(s.Size, 1)))
			}
			slices.SortStableFunc(room.Peers, func(a, b api.PeerRoom) int { return cmp.Compare(a.Name, b.Name) })
			for _, p := range room.Peers {
				add(member.Label(p.Name, p.ID), zoneText(p.Zone, p.ID), p.Space)
			}
			add("total", "", room.Space)
			return rows.print()
		}),
	}))
}

func (a *app) fsckCommand() *cobra.Command {
	command := a.reports(&cobra.Command{
		Use:   "fsck [PATH...]",
		Short: "Count files' copies on live peers, and name the files that cannot be read",
	})
	verify := command.Flags().Bool("verify", false, "have every copy hashed first")
	command.RunE = a.withClient(func(_ *cobra.Command, c *client.Client, paths []string) error {
		health, err := c.Check(command.Context(), client.Glob(paths...), *verify)
		if err != nil {
			return err
		}
		if a.json {
			err = printJSON(health)
		} else {
			count := func(n int) string { return humanize.Comma(int64(n)) }
			rows := table{{"files", count(health.Files)}, {"blocks", count(health.Blocks)}, {"under-replicated", count(health.UnderReplicated)}, {"missing", count(health.Missing)}}
			for _, path := range health.Damaged {
				rows.add("damaged", path)
			}
			err = rows.print()
		}
		if err == nil && health.Missing > 0 {
			err = fmt.Errorf("%s blocks that no live peer has, such as %s; start the peers that 'shoal peers' shows as down, or store the files again",
				counted(health.DamagedFiles, "file has", "files have"), health.Damaged[0])
		}
		return err
	})
	return command
}
