package main

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

// A sync commits each time that it has sent this much, so that little is lost if it breaks off.
const (
	bytesPerCommit = 256 << 20
	namesPerCommit = 10_000
)

// synced is the report of a sync.
type synced struct {
	blocks.Written
	Unchanged int `json:"unchanged"`
	Removed   int `json:"removed"`
}

type syncer struct {
	client  *client.Client
	options client.PutOptions
	delete  bool
	sender  sender
	seen    *seenFiles
	stored  map[string]api.Stat
	report  synced
}

func (a *app) syncCommand() *cobra.Command {
	command := a.reports(&cobra.Command{
		Use:   "sync FOLDER PATH",
		Short: "Make a folder in the cluster hold what a local one does",
		Long: `Make PATH hold FOLDER's contents, sending only what has changed. If it breaks off,
run it again: it goes on from there. Files that it replaces or removes go to the trash.
A stored file keeps its copies and zone unless flags change them; a new one has only the flags.`,
		Example: "  shoal sync /var/log/nginx /logs/web",
		Args:    arguments(2, 2),
	})
	options := storageFlags(command)
	remove := command.Flags().Bool("delete", false, "remove what FOLDER does not have")
	command.RunE = a.withClient(func(_ *cobra.Command, c *client.Client, args []string) error {
		target, err := names.Clean(args[1])
		if err != nil {
			return err
		}
		h, err := a.home()
		if err != nil {
			return err
		}
		s := syncer{client: c, options: options(), delete: *remove, seen: loadSeen(h, args[0], target), stored: map[string]api.Stat{}}
		s.options.Force, s.options.Resumable = true, true
		if err := s.run(command.Context(), args[0], target); err != nil {
			return err
		}
		if isTerminal(os.Stderr) {
			notef("%s changed, %d unchanged, %d removed; sent %s", counted(s.report.Files, "file", "files"), s.report.Unchanged, s.report.Removed, sizeText(s.report.SentBytes))
		}
		noteCopies(s.report.Copies)
		return reportJSON(a, s.report)
	})
	return command
}

func (s *syncer) run(ctx context.Context, folder, target string) error {
	if info, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a folder on this machine; check the name, and store a single file with 'shoal put'", folder)
	}
	items, err := appendItems(nil, folder, target, nil)
	if err != nil {
		return err
	}
	err = s.client.Manifests(ctx, client.Path(target), api.Whole, func(stat api.Stat) error {
		s.stored[stat.Path] = stat
		return nil
	})
	if err != nil && !fault.Is(err, fault.NotFound) {
		return err
	}
	inTheWay, extra, err := s.compareNames(items)
	if err == nil && len(inTheWay) > 0 {
		if err := s.remove(ctx, inTheWay); err != nil {
			return err
		}
		clear(s.stored)
		return s.run(ctx, folder, target) // the losers of conflicts may have taken their names
	}
	if err == nil {
		err = s.sendAll(ctx, items)
	}
	if err == nil && s.delete {
		err = s.remove(ctx, extra)
	}
	if err == nil {
		s.seen.save()
	}
	return err
}

// compareNames returns the stored paths that are of another kind than the local ones,
// and the topmost of those that are not local at all.
func (s *syncer) compareNames(items []item) (inTheWay, extra []string, err error) {
	isFolder := make(map[string]bool, len(items))
	for _, it := range items {
		isFolder[it.path] = it.info.IsDir()
		if stat, found := s.stored[it.path]; !found || stat.Dir == it.info.IsDir() {
			continue
		} else if !s.delete {
			return nil, nil, fmt.Errorf("only one of %s and %s%s is a folder; add --delete to replace the stored one", it.local, names.Scheme, it.path)
		}
		inTheWay = append(inTheWay, it.path)
	}
	for _, stored := range slices.Sorted(maps.Keys(s.stored)) {
		if _, local := isFolder[stored]; !local && isFolder[path.Dir(stored)] {
			extra = append(extra, stored)
		}
	}
	return inTheWay, extra, nil
}

func (s *syncer) remove(ctx context.Context, paths []string) error {
	const pathsPerRequest = 2000 // of the longest, within a request's limit
	for batch := range slices.Chunk(paths, pathsPerRequest) {
		removed, err := s.client.Remove(ctx, blocks.Removal{Selection: blocks.Selection{Paths: batch}, Recursive: true, Force: true})
		if s.report.Removed += removed.Files; err != nil {
			return err
		}
	}
	return nil
}

func (s *syncer) sendAll(ctx context.Context, items []item) error {
	bars := newProgress()
	defer bars.finish()
	s.sender = newSender(bars.counter("sync", totalSize(items)))
	for len(items) > 0 {
		n, err := s.commit(ctx, items, true)
		if fault.Is(err, fault.Stale) { // the blocks that it would keep are not to be had
			n, err = s.commit(ctx, items, false)
		}
		if err != nil {
			return err
		}
		items = items[n:]
	}
	return nil
}

// commit makes one write of the first items, and returns how many it took.
func (s *syncer) commit(ctx context.Context, items []item, keep bool) (n int, err error) {
	var changed, unchanged int
	written, err := s.client.PutTree(ctx, s.options, func(archive *tar.Writer) (err error) {
		for size := int64(0); err == nil && n < len(items) && size < bytesPerCommit && changed < namesPerCommit; n++ {
			it := items[n]
			switch stored, found := s.stored[it.path]; {
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case !found:
				err, size, changed = s.sender.send(archive, it), size+it.info.Size(), changed+1
			case !stored.Dir:
				var sent int64
				if sent, err = s.update(ctx, archive, it, stored, keep); sent < 0 {
					unchanged++
				} else {
					size, changed = size+sent, changed+1
				}
			}
		}
		return err
	})
	if r := &s.report; err == nil {
		r.Files, r.Bytes, r.Unchanged = r.Files+written.Files, r.Bytes+written.Bytes, r.Unchanged+unchanged
		r.SentBlocks, r.SentBytes = r.SentBlocks+written.SentBlocks, r.SentBytes+written.SentBytes
		if written.Bytes > 0 && (r.Wanted == 0 || written.Wanted-written.Made > r.Wanted-r.Made) {
			r.Copies = written.Copies
		}
	}
	return n, err
}

// update sends what a file has beyond the start that it shares with its stored
// version. It returns how much that is, or -1 if there is nothing to change.
func (s *syncer) update(ctx context.Context, archive *tar.Writer, it item, stored api.Stat, keep bool) (sent int64, err error) {
	sameZone := cmp.Or(s.options.Zone, stored.Zone) == stored.Zone
	samePolicy := sameZone && cmp.Or(s.options.Copies, stored.Copies) == stored.Copies
	err = it.read(func(f *os.File, content *io.SectionReader) error {
		sent = -1
		defer func() { s.sender.progress.add(content.Size() - max(sent, 0)) }()
		mark := s.seen.mark(f, stored)
		if samePolicy && s.seen.has(mark) {
			return nil
		}
		shared, err := sharedBlocks(ctx, content, stored, s.sender.buffer)
		switch {
		case err != nil:
			return err
		case samePolicy && shared == len(stored.Blocks) && content.Size() == stored.Size:
			s.seen.add(mark)
			return nil
		case !keep || !sameZone:
			shared = 0
		}
		rest, records, err := afterKept(content, stored, shared)
		if err != nil {
			return err
		}
		sent = rest.Size()
		return s.sender.sendFile(archive, it, rest, records)
	})
	return sent, err
}
