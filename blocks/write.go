package blocks

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
)

// Options say how to store files. What is unset is as in the file that is replaced,
// or else the default.
type Options struct {
	Copies    int
	BlockSize int
	Zone      string // that every copy stays in
	Force     bool   // replaces files that exist, where otherwise the write fails
	// Resumable keeps the blocks of a write that breaks off, for the trash period.
	Resumable bool
}

// Check refuses options that are out of range.
func (o Options) Check() error {
	switch {
	case o.Copies < 0 || o.Copies > place.MaxCopies:
		return fault.Errorf(fault.Invalid, "the number of copies must be from 1 to %d", place.MaxCopies)
	case o.BlockSize < 0 || o.BlockSize > split.DefaultBlockSize:
		return fault.Errorf(fault.Invalid, "the block size must be from 1 byte to %d MiB", split.DefaultBlockSize>>20)
	}
	return nil
}

// NewFile returns an empty file with these options, in place of old, which may be nil.
func (o Options) NewFile(old *names.File) names.File {
	if old == nil {
		old = new(names.File)
	}
	return names.File{
		Policy:    place.Policy{Copies: cmp.Or(o.Copies, old.Policy.Copies, place.DefaultCopies), Zone: cmp.Or(o.Zone, old.Policy.Zone)},
		BlockSize: cmp.Or(o.BlockSize, old.BlockSize, split.DefaultBlockSize),
	}
}

// Fate returns what becomes of files that exist.
func (o Options) Fate() names.Fate {
	if o.Force {
		return names.ToTrash
	}
	return names.Refuse
}

func checkZone(view member.View, zone string) error {
	var zones []string
	for _, p := range view.Peers() {
		if p.Zone == zone || zone == "" {
			return nil
		} else if p.Zone != p.ID.String() {
			zones = append(zones, p.Zone)
		}
	}
	if slices.Sort(zones); len(zones) > 0 {
		return fault.Errorf(fault.Invalid, "no peer is in the zone %q; choose from %s", zone, strings.Join(slices.Compact(zones), ", "))
	}
	return fault.Errorf(fault.Invalid, "no peer is in the zone %q; give peers one with 'shoal up --zone'", zone)
}

// Write is changes to files and folders, on their way to being committed together.
type Write struct {
	service   *Service
	ctx       context.Context
	options   Options
	draft     *names.Draft
	upload    *Upload
	refreshed names.Topics
	reused    reused
	written   Written
}

// Written describes a committed write.
type Written struct {
	Write block.WriteID `json:"-"`
	Files int           `json:"files"`
	Bytes int64         `json:"bytes"`
	Copies
	SentBlocks int   `json:"sent_blocks"` // that a holder lacked
	SentBytes  int64 `json:"sent_bytes"`
}

// Put makes one atomic write of what fill adds. If it fails, nothing has changed,
// unless the error says otherwise.
func (s *Service) Put(ctx context.Context, options Options, fill func(*Write) error) (Written, error) {
	if err := cmp.Or(s.node.RequireMember(s.node.ID()), options.Check(), checkZone(s.node.View(), options.Zone)); err != nil {
		return Written{}, err
	}
	w := &Write{service: s, ctx: ctx, options: options, draft: s.tree.NewDraft()}
	defer w.draft.Discard()
	defer s.Own(w.draft.Write)()
	w.upload = s.NewUpload(ctx, w.draft.Write, s.node.ID())
	w.upload.hold.Lingers, w.draft.Settle = options.Resumable, w.upload.hashing.Wait
	err := fill(w)
	if err == nil {
		err = w.holdReused()
	}
	if err != nil {
		w.upload.fail(err)
	}
	stored, err := w.upload.Wait()
	if err != nil {
		if w.written.Bytes > 0 && (!options.Resumable || fault.Is(err, fault.Full)) {
			s.Abandon(ctx, w.draft.Write)
		}
		return Written{}, err
	}
	w.written.Write, w.written.SentBlocks, w.written.SentBytes = w.draft.Write, stored.SentBlocks, stored.SentBytes
	if w.written.Copies, err = s.commit(ctx, w.draft, w.draft.Write, stored); err != nil {
		return Written{}, err
	}
	return w.written, nil
}

// AddFolder makes a folder and its parents, where they are missing.
func (w *Write) AddFolder(path string) error {
	path, err := w.prepare(path)
	if err != nil {
		return err
	}
	return w.draft.AddFolder(path)
}

// AddOutput makes a new folder that replaces, or conflicts with, another as a whole.
func (w *Write) AddOutput(path string) error {
	path, err := w.prepare(path)
	if err != nil {
		return err
	}
	return w.draft.AddOutput(path, w.options.Fate())
}

// Content is the bytes of a new file.
type Content struct {
	io.Reader
	Keep Prefix
}

// Prefix is the first blocks of the version that a file replaces. They come before its Content.
type Prefix struct {
	Version block.WriteID
	Blocks  int
	// MidLine is set unless they end with LF.
	MidLine bool
}

// AddFile stores a file, making its parents.
func (w *Write) AddFile(path string, content Content) error {
	path, err := w.prepare(path)
	if err != nil {
		return err
	}
	file := new(names.File)
	old, err := w.draft.AddFile(path, file, w.options.Fate())
	if err != nil {
		return err
	}
	*file = w.options.NewFile(old.File)
	if content.Keep.Blocks != 0 {
		if old.File == nil || old.Write != content.Keep.Version || content.Keep.Blocks < 0 || content.Keep.Blocks > len(old.File.Manifest.Blocks) {
			return errChanged(path)
		}
		file.Manifest = old.File.Manifest.Prefix(content.Keep.Blocks, content.Keep.MidLine)
		if err := w.reuse(path, file); err != nil {
			return err
		}
	}
	kept, writer := file.Manifest.Size(), w.upload.Append(path, file)
	size, err := writer.ReadFrom(content.Reader)
	if err != nil {
		w.upload.fail(err) // so that Close stores nothing more
	}
	w.count(kept + size)
	return cmp.Or(err, writer.Close())
}

func errChanged(path string) error {
	return fault.Errorf(fault.Stale, "%s%s was changed meanwhile; try again", names.Scheme, path)
}

func (w *Write) count(size int64) {
	w.written.Files, w.written.Bytes = w.written.Files+1, w.written.Bytes+size
}

// prepare cleans a path, and catches up on its folder so that what exists is known.
func (w *Write) prepare(path string) (string, error) {
	path, err := names.Clean(path)
	if err == nil && w.refreshed.Add(names.Topic(path)) {
		err = w.service.node.Refresh(w.ctx, w.refreshed[len(w.refreshed)-1])
	}
	return path, cmp.Or(err, context.Cause(w.upload.ctx))
}

// reused is stored blocks that new versions are about to hold.
type reused struct {
	blocks []Placed // all with one policy
	paths  []string
}

// reuse holds a file's blocks where they are, so that no data moves.
func (w *Write) reuse(path string, file *names.File) error {
	if r := &w.reused; len(r.blocks) >= blocksPerCensus || len(r.blocks) > 0 && r.blocks[0].Policy != file.Policy {
		if err := w.holdReused(); err != nil {
			return err
		}
	}
	w.reused.blocks = AppendFile(w.reused.blocks, file)
	w.reused.paths = append(w.reused.paths, slices.Repeat([]string{path}, len(file.Manifest.Blocks))...)
	return nil
}

func (w *Write) holdReused() error {
	r := w.reused
	if w.reused = (reused{}); len(r.blocks) == 0 {
		return nil
	}
	policy := r.blocks[0].Policy
	holders, err := w.service.find(w.ctx, r.blocks, w.upload.holds(policy))
	if err != nil {
		return err
	}
	w.upload.mu.Lock()
	defer w.upload.mu.Unlock()
	for i, ids := range holders {
		if len(ids) == 0 {
			return fault.Errorf(fault.Stale, "no live peer has block %s of %s%s; start the peers that 'shoal peers' shows as down", r.blocks[i].ID, names.Scheme, r.paths[i])
		}
		w.upload.stored.addSet(HolderSet{Peers: ids, Wanted: policy.Copies})
	}
	return nil
}
