package blocks

import (
	"cmp"
	"context"
	"io"

	"github.com/shoalmr/shoal/blocks/names"
)

// Write is files and folders on their way to being committed together.
type Write struct {
	service   *Service
	ctx       context.Context
	draft     *names.Draft
	upload    *Upload
	replace   bool
	refreshed map[string]bool
	written   Written
}

// Written describes a committed write.
type Written struct {
	Files  int   `json:"files"`
	Bytes  int64 `json:"bytes"`
	Copies int   `json:"copies"` // that all of it has
	Wanted int   `json:"wanted"` // copies
}

// Put makes one atomic write of what fill adds. If it fails, nothing has changed.
// Files that exist are refused unless replace is set.
func (s *Service) Put(ctx context.Context, options Options, replace bool, fill func(*Write) error) (Written, error) {
	if err := s.node.RequireMember(s.node.ID()); err != nil {
		return Written{}, err
	}
	w := &Write{service: s, ctx: ctx, draft: s.tree.NewDraft(), replace: replace, refreshed: map[string]bool{}}
	var err error
	if w.upload, err = s.NewUpload(ctx, w.draft.Write, options); err != nil {
		return Written{}, err
	}
	if err = fill(w); err != nil {
		w.upload.fail(err)
	}
	stored, err := w.upload.Wait()
	if err == nil {
		w.written.Copies, err = s.Commit(ctx, &w.draft.Change, stored)
	}
	if err != nil {
		s.Abandon(ctx, w.draft.Write)
		return Written{}, err
	}
	w.written.Wanted = w.upload.options.Copies
	w.written.Copies = min(w.written.Copies, w.written.Wanted)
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
	return w.draft.AddOutput(path, w.replace)
}

// AddFile stores a file, making its parents.
func (w *Write) AddFile(path string, content io.Reader) error {
	path, err := w.prepare(path)
	if err != nil {
		return err
	}
	file := new(names.File)
	if err := w.draft.AddFile(path, file, w.replace); err != nil {
		return err
	}
	writer := w.upload.Create(path, uint32(w.written.Files), file)
	size, err := writer.ReadFrom(content)
	if err != nil {
		w.upload.fail(err) // so that Close stores nothing more
	}
	w.written.Files, w.written.Bytes = w.written.Files+1, w.written.Bytes+size
	return cmp.Or(err, writer.Close())
}

// prepare cleans a path, and catches up on its folder so that what exists is known.
func (w *Write) prepare(path string) (string, error) {
	path, err := names.Clean(path)
	if err != nil {
		return "", err
	}
	if topic := names.Topic(path); !w.refreshed[topic] {
		w.refreshed[topic], err = true, w.service.node.Refresh(w.ctx, topic)
	}
	return path, err
}
