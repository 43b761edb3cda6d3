package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

func (a *app) lsCommand() *cobra.Command {
	command := a.reports(&cobra.Command{Use: "ls [PATH...]", Short: "List files and folders"})
	recursive := command.Flags().BoolP("recursive", "R", false, "list everything below")
	command.Flags().BoolP("long", "l", false, "accepted, as sizes and times are always shown")
	command.RunE = a.withClient(func(_ *cobra.Command, c *client.Client, paths []string) error {
		depth := api.Children
		if *recursive {
			depth = api.Recursive
		}
		return printList(a, func(show func(api.Entry) error) error {
			return c.Each(command.Context(), client.Glob(paths...), depth, show)
		}, func(entry api.Entry) string { return entryLine(entry, entry.Written) })
	})
	return acceptHumanFlag(command)
}

func entryLine(entry api.Entry, when time.Time) string {
	size, path := sizeText(entry.Size), entry.Path
	if entry.Dir {
		size, path = "-", path+"/"
	}
	return fmt.Sprintf("%7s  %s  %s", size, when.Local().Format(timeLayout), path)
}

func (a *app) statCommand() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "stat PATH",
		Short: "Show a file's size, its blocks and the peers that hold them",
		Args:  arguments(1, 1),
		RunE: a.withClient(func(command *cobra.Command, c *client.Client, args []string) error {
			matches, err := c.List(command.Context(), client.Glob(args...), api.Self)
			if err != nil {
				return err
			} else if len(matches) > 1 {
				return fmt.Errorf("%s matches %d paths, and stat takes one; see them with 'shoal ls'", args[0], len(matches))
			}
			stat, err := c.Stat(command.Context(), matches[0].Path)
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(stat)
			}
			if stat.Dir {
				return (&table{{"path", stat.Path}, {"kind", "folder"}}).print()
			}
			peers, err := c.Peers(command.Context())
			if err != nil {
				return err
			}
			rows := table{
				{"path", stat.Path},
				{"size", fmt.Sprintf("%s (%d bytes)", sizeText(stat.Size), stat.Size)},
				{"written", stat.Written.Local().Format(timeLayout)},
				{"copies", strconv.Itoa(stat.Copies) + " wanted"},
			}
			if stat.Zone != "" {
				rows.add("zone", stat.Zone)
			}
			name := labels(peers)
			for i, block := range stat.Blocks {
				holders := []string{"MISSING"}
				for j, id := range block.Peers {
					holders = append(holders[:j], name(id))
				}
				rows.add(fmt.Sprint("block ", i), fmt.Sprintf("%s  %7s  %s", block.CID, sizeText(int64(block.Size)), strings.Join(holders, " ")))
			}
			return rows.print()
		}),
	})
}
