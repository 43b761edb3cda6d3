package blocks

import (
	"context"
	"iter"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/fault"
)

func first[T any](all iter.Seq[T]) *T {
	for item := range all {
		return &item
	}
	return nil
}

// inTrash returns the paths that one of a selection's clean paths names in the trash.
func (s Selection) inTrash(tree names.Snapshot, clean string) (paths []string) {
	if !s.Glob || !names.IsPattern(clean) || first(tree.Trash(clean)) != nil {
		return []string{clean}
	}
	found := covered{}
	for item := range tree.Trash(names.Base(clean)) {
		if match, matches := names.MatchAbove(clean, item.Path); matches && found.add(match) {
			paths = append(paths, match)
		}
	}
	return paths
}

// Trash calls fn for each version in the trash at and below the selected paths.
func (s *Service) Trash(ctx context.Context, selection Selection, fn func(names.Trashed) error) error {
	paths, err := cleanAll(selection.Paths)
	if err != nil {
		return err
	}
	return s.View(ctx, paths, func(tree names.Snapshot) error {
		for item := range selection.trash(tree, paths) {
			if err := fn(item); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s Selection) trash(tree names.Snapshot, paths []string) iter.Seq[names.Trashed] {
	return func(yield func(names.Trashed) bool) {
		for _, clean := range paths {
			for _, top := range s.inTrash(tree, clean) {
				for item := range tree.Trash(top) {
					if !yield(item) {
						return
					}
				}
			}
		}
	}
}

// EmptyTrash frees the room of all that is in the trash at and below the selected paths.
func (s *Service) EmptyTrash(ctx context.Context, selection Selection) (Written, error) {
	return s.edit(ctx, selection.Paths, func(w *Write, tree names.Snapshot, paths []string) error {
		return w.purge(selection.trash(tree, paths))
	})
}

func (w *Write) purge(trash iter.Seq[names.Trashed]) error {
	for item := range trash {
		if err := w.remove(item.Node, names.Purge); err != nil {
			return err
		}
	}
	return nil
}

// Restore undoes, for each selected path, the last write that removed or replaced
// anything at or below it. What stands in the way goes to the trash in its turn.
func (s *Service) Restore(ctx context.Context, selection Selection) (Written, error) {
	return s.edit(ctx, selection.Paths, func(w *Write, tree names.Snapshot, paths []string) error {
		done := covered{}
		for _, clean := range paths {
			tops := selection.inTrash(tree, clean)
			if len(tops) == 0 || first(tree.Trash(tops[0])) == nil {
				return fault.Errorf(fault.NotFound, "%s%s is not in the trash; see what is with 'shoal trash'", names.Scheme, clean)
			}
			for _, top := range tops {
				if !done.add(top) {
					continue
				}
				if err := w.restore(tree, top); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (w *Write) restore(tree names.Snapshot, top string) error {
	var last names.Remover
	for item := range tree.Trash(top) {
		if item.By.After(last) {
			last = item.By
		}
	}
	previous := ""
	for item := range tree.Trash(top) {
		if item.By != last {
			continue
		}
		var err error
		if item.File != nil {
			err = w.restoreFile(tree, item.Node)
		} else if item.Path != previous { // several writes may have made one folder
			err = w.restoreFolder(tree, item.Node)
		}
		if previous = item.Path; err == nil {
			err = w.draft.Remove(item.Node, names.Purge)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *Write) restoreFile(tree names.Snapshot, file names.Node) error {
	if now, missing := tree.Stat(file.Path); missing == nil && now.File == nil {
		if err := w.draft.Displace(tree, now); err != nil {
			return err
		}
	}
	return w.link(file, file.Path, names.ToTrash, nil)
}

// restoreFolder merges into a plain folder, and otherwise replaces what is there.
func (w *Write) restoreFolder(tree names.Snapshot, folder names.Node) error {
	if now, missing := tree.Stat(folder.Path); missing != nil && folder.Output() || missing == nil && (now.File != nil || now.Output()) {
		return w.draft.AddOutput(folder.Path, names.ToTrash)
	}
	return w.draft.AddFolder(folder.Path)
}
