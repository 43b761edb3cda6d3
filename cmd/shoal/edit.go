package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

// edits makes a command of one write, which is reported with the given verb.
func (a *app) edits(command *cobra.Command, verb string, write func(context.Context, *client.Client, []string) (blocks.Written, error)) *cobra.Command {
	command.RunE = a.withClient(func(_ *cobra.Command, c *client.Client, args []string) error {
		for _, path := range args {
			if _, err := names.Clean(path); err != nil { // JSON would turn bytes that are not UTF-8 into another name
				return err
			}
		}
		written, err := write(command.Context(), c, args)
		if err != nil {
			return err
		}
		return a.reportDid(verb, written)
	})
	return a.reports(command)
}

func recursiveFlag(command *cobra.Command, value *bool) {
	command.Flags().BoolVarP(value, "recursive", "r", false, "take folders, with all that is in them")
	command.Flags().BoolVarP(value, "R", "R", false, "")
	command.Flags().Lookup("R").Hidden = true
}

func (a *app) mkdirCommand() *cobra.Command {
	command := &cobra.Command{Use: "mkdir PATH...", Short: "Make folders", Args: arguments(1, unlimited)}
	parents := command.Flags().BoolP("parents", "p", false, "make missing parents, and accept a folder that exists")
	return a.edits(command, "", func(ctx context.Context, c *client.Client, paths []string) (blocks.Written, error) {
		return c.MakeFolders(ctx, blocks.Folders{Paths: paths, Parents: *parents})
	})
}

func (a *app) mvCommand() *cobra.Command {
	return a.copier(&cobra.Command{Use: "mv PATH... TARGET", Short: "Rename or move files and folders"}, "moved", &blocks.Copy{Move: true})
}

func (a *app) cpCommand() *cobra.Command {
	command, request := &cobra.Command{Use: "cp PATH... TARGET", Short: "Copy files and folders within the cluster"}, new(blocks.Copy)
	recursiveFlag(command, &request.Recursive)
	return a.copier(command, "copied", request)
}

func (a *app) copier(command *cobra.Command, verb string, request *blocks.Copy) *cobra.Command {
	command.Long = command.Short + ", all at once.\nNo data moves. A file that is replaced goes to the trash."
	command.Args = arguments(2, unlimited)
	command.Flags().BoolP("force", "f", false, "accepted, as files are always replaced")
	return a.edits(command, verb, func(ctx context.Context, c *client.Client, args []string) (blocks.Written, error) {
		request.Selection, request.Target = client.Glob(args[:len(args)-1]...), args[len(args)-1]
		return c.Copy(ctx, *request)
	})
}

func (a *app) rmCommand() *cobra.Command {
	var request blocks.Removal
	command := &cobra.Command{
		Use:     "rm PATH...",
		Short:   "Move files and folders to the trash",
		Example: "  shoal rm -r /logs/2025\n  shoal rm '/logs/*.tmp'",
		Args:    arguments(1, unlimited),
	}
	recursiveFlag(command, &request.Recursive)
	command.Flags().BoolVar(&request.SkipTrash, "skip-trash", false, "free their room now, and that of their versions in the trash; this cannot be undone")
	command.Flags().BoolVarP(&request.Force, "force", "f", false, "pass over paths that do not exist")
	return a.edits(command, "removed", func(ctx context.Context, c *client.Client, paths []string) (blocks.Written, error) {
		request.Selection = client.Glob(paths...)
		return c.Remove(ctx, request)
	})
}

func (a *app) restoreCommand() *cobra.Command {
	return a.edits(&cobra.Command{
		Use:   "restore PATH...",
		Short: "Bring back what was removed or replaced",
		Long: `Undo the last command that removed or replaced anything at or below PATH, within the
trash period. What stands in the way goes to the trash in its turn.`,
		Example: "  shoal restore /logs\n  shoal restore '/logs/*.csv'",
		Args:    arguments(1, unlimited),
	}, "restored", func(ctx context.Context, c *client.Client, paths []string) (blocks.Written, error) {
		return c.Restore(ctx, client.Glob(paths...))
	})
}

func (a *app) trashCommand() *cobra.Command {
	command := a.reports(&cobra.Command{Use: "trash [PATH...]", Short: "List what can be restored, and when it was removed"})
	empty := command.Flags().Bool("empty", false, "free its room now instead; this cannot be undone")
	command.RunE = a.withClient(func(_ *cobra.Command, c *client.Client, paths []string) error {
		if len(paths) == 0 {
			paths = []string{names.Root}
		}
		if !*empty {
			return printList(a, func(show func(api.Trashed) error) error {
				return c.Trash(command.Context(), client.Glob(paths...), show)
			}, func(item api.Trashed) string { return entryLine(item.Entry, item.Removed) })
		}
		written, err := c.EmptyTrash(command.Context(), client.Glob(paths...))
		if err != nil {
			return err
		}
		return a.reportDid("freed", written)
	})
	return command
}

func (a *app) copiesCommand() *cobra.Command {
	var request blocks.Replication
	return a.reports(&cobra.Command{
		Use:   "copies N PATH...",
		Short: "Change how many copies files have",
		Args: cobra.MatchAll(arguments(2, unlimited), func(_ *cobra.Command, args []string) error {
			if err := (countFlag{&request.Copies, 1, place.MaxCopies}).Set(args[0]); err != nil {
				return usagef("%q cannot be the number of copies: %v", args[0], err)
			}
			return nil
		}),
		RunE: a.withClient(func(command *cobra.Command, c *client.Client, args []string) error {
			request.Selection = client.Glob(args[1:]...)
			written, err := c.SetCopies(command.Context(), request)
			if err != nil {
				return err
			}
			if isTerminal(os.Stderr) {
				notef("changed %s; copies are made and dropped in the background, which 'shoal fsck' shows", counted(written.Files, "file", "files"))
			}
			return reportJSON(a, written)
		}),
	})
}
