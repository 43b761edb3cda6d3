package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

// streamName stands for stdin or stdout.
const streamName = "-"

func (a *app) putCommand() *cobra.Command {
	command := a.reports(&cobra.Command{
		Use:   "put LOCAL... PATH",
		Short: "Store files, folders or stdin (-) in the cluster",
		Long: `Store files and folders in the cluster, as cp -r would, making PATH's parents.
All of them appear at once, or none does.`,
		Example: "  shoal put books /books\n  dmesg | shoal put - /logs/boot",
		Args: cobra.MatchAll(arguments(2, unlimited), func(_ *cobra.Command, args []string) error {
			switch sources := args[:len(args)-1]; {
			case slices.Contains(sources, ""):
				return usagef("the name of a local file is empty")
			case slices.Contains(sources, streamName) && len(sources) > 1:
				return usagef("stdin has no name, so store it with a put of its own")
			}
			return nil
		}),
	})
	options := storageFlags(command)
	force := command.Flags().BoolP("force", "f", false, "replace files that exist; the old ones go to the trash")
	unpack := command.Flags().Bool("unpack", false, "store .gz, .bz2, .zst and other compressed files decompressed, so that jobs can split them")
	command.RunE = a.withClient(func(_ *cobra.Command, c *client.Client, args []string) error {
		request := putRequest{client: c, options: options(), unpack: *unpack}
		request.options.Force = *force
		written, err := request.run(command.Context(), args[:len(args)-1], args[len(args)-1])
		if err != nil {
			return err
		}
		return a.reportWritten(written)
	})
	return command
}

// storageFlags adds the flags that say how to store files, and returns how to read them.
func storageFlags(command *cobra.Command) func() client.PutOptions {
	var options client.PutOptions
	var blockSize int64
	copiesFlag(command, &options.Copies)
	command.Flags().Var(sizeFlag{&blockSize, 1, split.DefaultBlockSize}, "block-size", "usual size of a block (default 8MiB)")
	command.Flags().Func("zone", "keep every copy, and so the maps, in the zone with this `name`", func(text string) error {
		if text == "" { // as from an unset variable, which must not let the data out of its zone
			return errors.New("name one of the zones that 'shoal peers' shows")
		}
		return parseZone(text, &options.Zone)
	})
	return func() client.PutOptions {
		options.BlockSize = int(blockSize)
		return options
	}
}

func (a *app) reportWritten(written blocks.Written) error { return a.reportDid("stored", written) }

func (a *app) reportDid(verb string, written blocks.Written) error {
	if isTerminal(os.Stderr) && written.Files > 0 {
		notef("%s %s, %s", verb, counted(written.Files, "file", "files"), sizeText(written.Bytes))
	}
	noteCopies(written.Copies)
	return reportJSON(a, written)
}

func noteCopies(copies blocks.Copies) {
	if copies.Made < copies.Wanted {
		notef("made %s instead of %d; the rest follow when more peers can take one", counted(copies.Made, "copy", "copies"), copies.Wanted)
	}
}

type putRequest struct {
	client  *client.Client
	options client.PutOptions
	unpack  bool
}

func (r putRequest) run(ctx context.Context, patterns []string, target string) (blocks.Written, error) {
	into := strings.HasSuffix(target, "/") || len(patterns) > 1
	target, err := names.Clean(target)
	if err != nil {
		return blocks.Written{}, err
	}
	if existing, found, err := lookUp(ctx, r.client, target); err != nil {
		return blocks.Written{}, err
	} else if found && existing.Dir {
		into = true
	}
	if len(patterns) == 1 && (isStream(patterns[0]) || !r.unpack && seemsEmpty(patterns[0])) {
		if into && patterns[0] == streamName {
			return blocks.Written{}, usagef("stdin has no name, so give the whole path of the new file")
		} else if into {
			target = path.Join(target, filepath.Base(patterns[0]))
		}
		return r.putStream(ctx, patterns[0], target)
	}
	var items []item
	for _, pattern := range patterns {
		sources := disk.Glob(pattern)
		if len(sources) == 0 {
			return blocks.Written{}, fmt.Errorf("%s does not exist on this machine; check the name", pattern)
		}
		for _, source := range sources {
			destination := target
			if base := filepath.Base(source); (into || source != pattern) && base != ".." {
				destination = path.Join(target, filepath.ToSlash(base))
			}
			if items, err = appendItems(items, source, destination, r.prepare); err != nil {
				return blocks.Written{}, err
			}
		}
	}
	return putItems(ctx, r.client, items, r.options)
}

// prepare has a compressed file unpacked, if that was asked for, under its name
// without the extension.
func (r putRequest) prepare(it *item) {
	if it.unpack = split.Plain; r.unpack && (it.info == nil || !it.info.IsDir()) {
		it.unpack = split.CompressionOf(it.local)
	}
	if it.unpack != split.Plain && split.CompressionOf(it.path) == it.unpack && len(path.Base(it.path)) > len(it.unpack) {
		it.path = it.path[:len(it.path)-len(it.unpack)]
	}
}

// lookUp returns what is at a cluster path, if anything is.
func lookUp(ctx context.Context, c *client.Client, path string) (entry api.Entry, found bool, err error) {
	entries, err := c.List(ctx, client.Path(path), api.Self)
	if fault.Is(err, fault.NotFound) {
		return entry, false, nil
	} else if err != nil {
		return entry, false, err
	}
	return entries[0], true, nil
}

// seemsEmpty reports whether a file has no size, which those in /proc have until read.
func seemsEmpty(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular() && info.Size() == 0
}

// isStream reports whether a name is of something that can be read only once.
func isStream(name string) bool {
	info, err := os.Stat(name)
	return name == streamName || err == nil && !info.IsDir() && !info.Mode().IsRegular()
}

func openStream(name string) (*os.File, error) {
	if name == streamName {
		return os.Stdin, nil
	}
	f, err := os.Open(name)
	return f, disk.Unreadable(name, err)
}

func (r putRequest) putStream(ctx context.Context, source, target string) (blocks.Written, error) {
	it := item{local: target, path: target} // only the target's name can say how it is packed
	if r.prepare(&it); r.unpack && it.unpack == split.Plain {
		return blocks.Written{}, usagef("to unpack a stream, end its path with .gz, .bz2 or .zst, which is then left off")
	}
	stream, err := openStream(source)
	if err != nil {
		return blocks.Written{}, err
	}
	bars := newProgress()
	defer bars.finish()
	r.options.Unpack = it.unpack
	return r.client.Put(ctx, it.path, io.TeeReader(interruptible(ctx, stream), bars.counter("put", 0)), r.options)
}
