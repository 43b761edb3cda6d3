package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

func (a *app) catCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cat PATH...",
		Short: "Print files; for a folder, its data files in name order",
		Args:  arguments(1, unlimited),
		RunE: a.withClient(func(command *cobra.Command, c *client.Client, paths []string) error {
			out := bufio.NewWriterSize(os.Stdout, 64<<10)
			return cmp.Or(c.Cat(command.Context(), out, client.Glob(paths...)), out.Flush())
		}),
	}
}

func (a *app) headCommand() *cobra.Command {
	command := &cobra.Command{Use: "head PATH...", Short: "Print the start of what cat would", Args: arguments(1, unlimited)}
	limit := headWriter{Writer: os.Stdout, lines: 10, bytes: hugeSize}
	command.Flags().VarP(countFlag{&limit.lines, 0, math.MaxInt32}, "lines", "n", "how many lines")
	var size int64
	command.Flags().VarP(sizeFlag{&size, 0, hugeSize}, "bytes", "c", "how many bytes, in place of lines")
	command.RunE = a.withClient(func(_ *cobra.Command, c *client.Client, paths []string) error {
		if command.Flags().Changed("bytes") {
			limit.lines, limit.bytes = math.MaxInt, size
		}
		matches, err := c.List(command.Context(), client.Glob(paths...), api.Self)
		for i := 0; err == nil && i < len(matches); i++ {
			if len(matches) > 1 {
				fmt.Printf("%s==> %s <==\n", "\n"[:min(i, 1)], printable(matches[i].Path))
			}
			if err = c.Cat(command.Context(), new(limit), client.Path(matches[i].Path)); errors.Is(err, errEnough) {
				err = nil
			}
		}
		return err
	})
	return command
}

var errEnough = errors.New("that is enough")

// headWriter passes on so many lines and bytes, and then fails with errEnough.
type headWriter struct {
	io.Writer
	lines int
	bytes int64
}

func (w *headWriter) Write(p []byte) (int, error) {
	p, end := p[:min(int64(len(p)), w.bytes)], 0
	for line := range bytes.Lines(p) {
		if w.lines == 0 {
			break
		}
		if end += len(line); line[len(line)-1] == '\n' {
			w.lines--
		}
	}
	n, err := w.Writer.Write(p[:end])
	if w.bytes -= int64(n); err == nil && (w.lines == 0 || w.bytes == 0) {
		err = errEnough
	}
	return n, err
}
