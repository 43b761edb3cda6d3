package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

// listAll lists every path before anything is printed.
func listAll(command *cobra.Command, c *client.Client, paths []string, depth api.Depth) ([]api.Entry, error) {
	all := []api.Entry{}
	for _, path := range paths {
		entries, err := c.List(command.Context(), path, depth)
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	return all, nil
}

func (a *app) catCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cat PATH...",
		Short: "Print files; for a folder, its data files in name order",
		Args:  arguments(1, unlimited),
		RunE: a.withClient(func(command *cobra.Command, c *client.Client, paths []string) error {
			files, err := listAll(command, c, paths, api.Data)
			for i := 0; err == nil && i < len(files); i++ {
				err = c.Copy(command.Context(), os.Stdout, files[i])
			}
			return err
		}),
	}
}

func (a *app) lsCommand() *cobra.Command {
	command := a.reports(&cobra.Command{Use: "ls [PATH...]", Short: "List files and folders"})
	recursive := command.Flags().BoolP("recursive", "R", false, "list everything below")
	command.RunE = a.withClient(func(_ *cobra.Command, c *client.Client, paths []string) error {
		depth := api.Children
		if *recursive {
			depth = api.Recursive
		}
		if len(paths) == 0 {
			paths = []string{names.Root}
		}
		entries, err := listAll(command, c, paths, depth)
		if err != nil {
			return err
		}
		if a.json {
			return printJSON(entries)
		}
		var rows table
		for _, entry := range entries {
			size, path := sizeText(entry.Size), entry.Path
			if entry.Dir {
				size, path = "-", path+"/"
			}
			rows.add(fmt.Sprintf("%7s", size), entry.Written.Local().Format(timeLayout), path)
		}
		return rows.print()
	})
	return command
}

func (a *app) statCommand() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "stat PATH",
		Short: "Show a file's size, its blocks and the peers that hold them",
		Args:  arguments(1, 1),
		RunE: a.withClient(func(command *cobra.Command, c *client.Client, args []string) error {
			stat, err := c.Stat(command.Context(), args[0])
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
