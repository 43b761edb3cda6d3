package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/jobs/sample"
	"github.com/shoalmr/shoal/node/client"
)

func (a *app) genCommand() *cobra.Command {
	var (
		size  int64
		help  strings.Builder
		kinds []string
	)
	for _, kind := range sample.Kinds {
		fmt.Fprintf(&help, "\n  %-9s%s", kind.Name, kind.Summary)
		kinds = append(kinds, kind.Name)
	}
	command := &cobra.Command{
		Use:       "gen KIND --size S",
		Short:     "Make a file of sample data",
		Long:      "Make a file of sample data. The same seed gives the same bytes.\n\nKinds:" + help.String(),
		Example:   "  shoal gen words --size 100MB -o words.txt\n  shoal gen records --size 1GB -o shoal:/records",
		Args:      arguments(1, 1),
		ValidArgs: kinds,
	}
	flags := command.Flags()
	flags.Var(sizeFlag{&size, 0, hugeSize}, "size", "how much to make, to within a line")
	seed := uint64(1)
	flags.Var(seedFlag{&seed}, "seed", "which data to make")
	output := flags.StringP("output", "o", "", "a new `file`, local or shoal:/path (default: print it)")
	force := flags.BoolP("force", "f", false, "replace the output if it exists")
	command.RunE = func(_ *cobra.Command, args []string) error {
		if !flags.Changed("size") {
			return usagef("say how much to make, as in --size 100MB")
		}
		data, err := sample.New(args[0], size, seed)
		if err != nil {
			return usageError{err}
		}
		return a.writeSample(command.Context(), data, size, *output, *force)
	}
	return command
}

func (a *app) writeSample(ctx context.Context, data io.Reader, size int64, output string, force bool) error {
	if data = interruptible(ctx, data); output == "" {
		_, err := io.Copy(os.Stdout, data)
		return err
	}
	bars := newProgress()
	data = io.TeeReader(data, bars.counter("gen", size))
	if !inCluster(output) {
		defer bars.finish()
		return writeNewFile(filepath.Clean(output), data, force)
	}
	var written blocks.Written
	c, err := a.client()
	if err == nil {
		written, err = c.Put(ctx, output, data, client.PutOptions{Options: blocks.Options{Force: force}})
	}
	if bars.finish(); err != nil {
		return err
	}
	return a.reportWritten(written)
}

func writeNewFile(path string, data io.Reader, force bool) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file; name the file to make", path)
	}
	if err := checkLocalOutput(path, force, nil); err != nil {
		return err
	}
	staging, err := disk.Stage(path)
	if err != nil {
		return err
	}
	defer staging.Discard()
	f, err := os.Create(staging.Path)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, data)
	if err = errors.Join(err, disk.Finish(f)); err != nil {
		return err
	}
	return staging.Publish(force)
}
