package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/cmd/shoal/internal/hadoop"
	"github.com/shoalmr/shoal/node/client"
)

// commandLine returns the program's arguments. Linked under one of Hadoop's names, it is 'shoal hadoop'.
func commandLine() []string {
	name := strings.TrimSuffix(strings.ToLower(filepath.Base(os.Args[0])), ".exe")
	if slices.Contains([]string{"hadoop", "hdfs", "mapred"}, name) {
		return append([]string{"hadoop"}, os.Args[1:]...)
	}
	return os.Args[1:]
}

// hadoopStyle leaves a command to read its own options, which have one dash, and takes only --home.
func (a *app) hadoopStyle(command *cobra.Command, run func(*cobra.Command, []string) error) *cobra.Command {
	command.DisableFlagParsing, command.DisableFlagsInUseLine = true, true
	command.RunE = func(_ *cobra.Command, args []string) error {
		if i := slices.Index(args, "--home"); i >= 0 && i+1 < len(args) {
			a.homeFlag = args[i+1]
			args = slices.Delete(args, i, i+2)
		} else if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--home=") }); i >= 0 {
			a.homeFlag = strings.TrimPrefix(args[i], "--home=")
			args = slices.Delete(args, i, i+1)
		}
		return run(command, args)
	}
	return command
}

func (a *app) hadoopCommand() *cobra.Command {
	return a.hadoopStyle(&cobra.Command{
		Use:   "hadoop fs|jar|version ...",
		Short: "Take the command lines of hadoop, hdfs and mapred",
		Long: `Take Hadoop's command lines, and answer with its output and exit codes. The
program does the same when it is linked as hadoop, hdfs or mapred.

  fs, dfs     files; see 'shoal hadoop fs -help'
  jar JAR     a job, if the jar's name has "streaming" in it; it need not exist
  streaming   the same, as in 'mapred streaming'; see 'shoal streaming -help'
  version`,
		Example: "  shoal hadoop fs -put books /books\n  shoal hadoop jar hadoop-streaming.jar -input /books -output /sorted -mapper cat",
	}, a.hadoop)
}

func (a *app) hadoop(command *cobra.Command, args []string) error {
	for len(args) > 2 && (args[0] == "--config" || args[0] == "--loglevel") { // they set up Hadoop's own client
		args = args[2:]
	}
	if len(args) == 0 {
		args = []string{"-help"}
	}
	switch name, rest := args[0], args[1:]; name {
	case "-help", "--help", "-h", "help":
		return command.Help()
	case "version":
		_, err := fmt.Printf("Hadoop %s\nThis is shoal %s, which takes its command lines.\n", hadoop.Version, version())
		return err
	case "fs", "dfs":
		return exitStatus(a.shell(command.Context()).Run(command.Context(), rest))
	case "streaming":
		return a.stream(command, rest)
	case "jar":
		if len(rest) == 0 || !strings.Contains(strings.ToLower(filepath.Base(rest[0])), "streaming") {
			return errors.New("Shoal runs no Java, so the only jar that it takes is hadoop-streaming.jar; rewrite a Java job as a script, or in Go (see 'shoal new')") //nolint:staticcheck // it starts with a name
		}
		return a.stream(command, rest[1:])
	case "job":
		return errors.New("there is no 'mapred job'; use 'shoal jobs', 'shoal job ID' and 'shoal cancel ID'")
	default:
		return fmt.Errorf("%q is not one of Hadoop's commands that Shoal takes; there are fs, dfs, jar, streaming and version", name)
	}
}

func (a *app) shell(ctx context.Context) hadoop.Shell {
	return hadoop.Shell{
		Open: func(name string) (io.Reader, error) {
			stream, err := openStream(name)
			return interruptible(ctx, stream), err
		},
		IsStream: isStream, Stdout: os.Stdout, Stderr: os.Stderr, Plain: printable, Connect: sync.OnceValues(a.client),
		Get: func(ctx context.Context, c *client.Client, source, target string) error {
			return get(ctx, c, []string{source}, target)
		},
		Put: func(ctx context.Context, c *client.Client, sources map[string]string, options client.PutOptions) (err error) {
			var items []item
			for _, target := range slices.Sorted(maps.Keys(sources)) {
				if items, err = appendItems(items, sources[target], target, nil); err != nil {
					return err
				}
			}
			_, err = putItems(ctx, c, items, options)
			return err
		},
	}
}
