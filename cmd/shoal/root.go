package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/node/client"
	"github.com/shoalmr/shoal/node/home"
)

// app is what all commands share.
type app struct {
	homeFlag string
	json     bool
}

func newRoot() *cobra.Command {
	a := &app{}
	root := &cobra.Command{
		Use:   "shoal",
		Short: "MapReduce on a cluster of equal peers",
		Example: `  shoal run wordcount README.md       no cluster, no set-up
  shoal new job.star                  a job of your own, to try and run
  shoal demo                          five peers on this machine

  shoal up --detach                   first machine: founds a cluster
  shoal invite                        prints a token
  shoal up --detach --join TOKEN      every other machine

  shoal put books /books
  shoal run wordcount shoal:/books -o shoal:/counts
  shoal cat /counts`,
		Version:                    version(),
		SilenceErrors:              true,
		SilenceUsage:               true,
		SuggestionsMinimumDistance: 2,
		Args: func(root *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			} else if near := root.SuggestionsFor(args[0]); len(near) > 0 {
				return usagef("unknown command %q (did you mean %q?)", args[0], near[0])
			}
			return usagef("unknown command %q", args[0])
		},
		RunE: func(root *cobra.Command, _ []string) error { return root.Help() },
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	root.PersistentFlags().StringVar(&a.homeFlag, "home", "", "the peer's `folder` (default $SHOAL_HOME, or ~/.shoal)")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	cobra.EnableCommandSorting = false
	group("Jobs", a.runCommand(), newCommand(), a.tryCommand(), a.debugCommand(), a.jobsCommand(), a.jobCommand(), a.logsCommand(), a.waitCommand(), a.cancelCommand(), a.genCommand(), demoCommand())
	group("Files", a.putCommand(), a.syncCommand(), a.getCommand(), a.catCommand(), a.headCommand(), a.lsCommand(), a.statCommand(),
		a.mkdirCommand(), a.mvCommand(), a.cpCommand(), a.rmCommand(), a.restoreCommand(), a.trashCommand(),
		a.duCommand(), a.dfCommand(), a.copiesCommand(), a.fsckCommand())
	group("Peers", a.upCommand(), a.downCommand(), a.inviteCommand(), a.peersCommand(), a.doctorCommand(), a.leaveCommand())
	group("From Hadoop", a.streamingCommand(), a.hadoopCommand())
	root.AddCommand(a.versionCommand())
	return root
}

const unlimited = -1

// arguments checks how many a command got.
func arguments(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usagef("too few arguments for 'shoal %s'", command.Use)
		case most != unlimited && len(args) > most:
			return usagef("unexpected argument %q", args[most])
		}
		return nil
	}
}

// reports gives a command the --json flag.
func (a *app) reports(command *cobra.Command) *cobra.Command {
	command.Flags().BoolVar(&a.json, "json", false, "report as JSON")
	return command
}

func (a *app) home() (home.Home, error) {
	dir := cmp.Or(a.homeFlag, os.Getenv("SHOAL_HOME"))
	if dir == "" {
		user, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%w; name the peer's folder with --home", err)
		}
		dir = filepath.Join(user, ".shoal")
	}
	dir, err := filepath.Abs(dir)
	return home.Home(dir), err
}

func (a *app) client() (*client.Client, error) {
	h, err := a.home()
	if err != nil {
		return nil, err
	}
	c, err := client.New(h)
	c.Warn = func(warning string) { notef("warning: %s", warning) }
	return c, err
}

// withClient makes the body of a command that needs a running peer.
func (a *app) withClient(run func(*cobra.Command, *client.Client, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		c, err := a.client()
		if err != nil {
			return err
		}
		return run(command, c, args)
	}
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (a *app) versionCommand() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			if a.json {
				return printJSON(map[string]string{"version": version(), "go": runtime.Version(), "platform": platform})
			}
			_, err := fmt.Println("shoal", version(), runtime.Version(), platform)
			return err
		},
	})
}
