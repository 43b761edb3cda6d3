package blocks

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/fault"
)

// Selection is some paths.
type Selection struct {
	Paths []string `json:"paths"`
	// Glob takes a path that does not exist as a pattern.
	Glob bool `json:"glob,omitempty"`
}

// each calls fn for what one of the selection's clean paths names.
func (s Selection) each(tree names.Snapshot, clean string, fn func(names.Node) error) error {
	if s.Glob {
		return tree.Glob(clean, fn)
	}
	node, err := tree.Stat(clean)
	if err != nil {
		return err
	}
	return fn(node)
}

func cleanAll(paths []string) (clean []string, err error) {
	clean = slices.Clone(paths)
	for i := 0; err == nil && i < len(clean); i++ {
		clean[i], err = names.Clean(clean[i])
	}
	return clean, err
}

// Select calls fn for each node that a selection names, all at one moment.
func (s *Service) Select(ctx context.Context, selection Selection, fn func(names.Snapshot, names.Node) error) error {
	paths, err := cleanAll(selection.Paths)
	if err != nil {
		return err
	}
	return s.View(ctx, paths, func(tree names.Snapshot) (err error) {
		for i := 0; err == nil && i < len(paths); i++ {
			err = selection.each(tree, paths[i], func(node names.Node) error { return cmp.Or(context.Cause(ctx), fn(tree, node)) })
		}
		return err
	})
}

// edit makes one write of what fn does, given the tree and the paths cleaned.
func (s *Service) edit(ctx context.Context, paths []string, fn func(*Write, names.Snapshot, []string) error) (Written, error) {
	paths, err := cleanAll(paths)
	if err != nil {
		return Written{}, err
	}
	return s.Put(ctx, Options{}, func(w *Write) error {
		return s.View(ctx, paths, func(tree names.Snapshot) error { return fn(w, tree, paths) })
	})
}

// covered is the paths that a write has dealt with, and all below them.
type covered map[string]bool

func (c covered) has(clean string) bool {
	return c[clean] || clean != names.Root && c.has(path.Dir(clean))
}

// add reports whether a path is new.
func (c covered) add(clean string) bool {
	known := c.has(clean)
	if !known {
		c[clean] = true
	}
	return !known
}

func errRoot(verb string) error {
	return fault.Errorf(fault.Invalid, "cannot %s %s%s itself; name what is in it, as in '/*'", verb, names.Scheme, names.Root)
}

func errFolder(node names.Node) error {
	return fault.Errorf(fault.Invalid, "%s%s is a folder; add -r to take all that is in it", names.Scheme, node.Path)
}

// Folders asks for new folders.
type Folders struct {
	Paths []string `json:"paths"`
	// Parents makes those that are missing, and accepts a folder that exists.
	Parents bool `json:"parents,omitempty"`
}

// MakeFolders makes folders.
func (s *Service) MakeFolders(ctx context.Context, request Folders) (Written, error) {
	return s.edit(ctx, request.Paths, func(w *Write, tree names.Snapshot, paths []string) error {
		for i, folder := range paths {
			if _, missing := tree.Stat(folder); missing == nil && !request.Parents {
				return fault.Errorf(fault.Exists, "%s%s already exists; choose another name, or add -p to accept a folder", names.Scheme, folder)
			}
			if _, missing := tree.Stat(path.Dir(folder)); missing != nil && !request.Parents && !slices.Contains(paths[:i], path.Dir(folder)) {
				return fault.Errorf(fault.NotFound, "%s%s does not exist; add -p to make it too", names.Scheme, path.Dir(folder))
			}
			if err := w.draft.AddFolder(folder); err != nil {
				return err
			}
		}
		return nil
	})
}

// Removal asks that files and folders go.
type Removal struct {
	Selection
	Recursive bool `json:"recursive,omitempty"`
	// SkipTrash frees their room at once, and that of their older versions.
	SkipTrash bool `json:"skip_trash,omitempty"`
	// Force passes over paths that do not exist.
	Force bool `json:"force,omitempty"`
}

// Remove removes files and folders.
func (s *Service) Remove(ctx context.Context, request Removal) (Written, error) {
	fate := names.ToTrash
	if request.SkipTrash {
		fate = names.Purge
	}
	return s.edit(ctx, request.Paths, func(w *Write, tree names.Snapshot, paths []string) error {
		done := covered{}
		remove := func(top names.Node) error {
			switch {
			case top.Path == names.Root:
				return errRoot("remove")
			case top.File == nil && !request.Recursive:
				return errFolder(top)
			case !done.add(top.Path):
				return nil
			}
			for node := range tree.Walk(top, nil) {
				if err := w.remove(node, fate); err != nil {
					return err
				}
			}
			if request.SkipTrash {
				return w.purge(tree.Trash(top.Path))
			}
			return nil
		}
		for _, clean := range paths {
			err := request.each(tree, clean, remove)
			switch missing, trash := fault.Is(err, fault.NotFound), request.trash(tree, []string{clean}); {
			case missing && request.SkipTrash && first(trash) != nil:
				err = w.purge(trash)
			case missing && request.Force:
				err = nil
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (w *Write) remove(node names.Node, fate names.Fate) error {
	if node.File != nil {
		w.count(node.Size())
	}
	return w.draft.Remove(node, fate)
}

// Copy asks that files and folders get another name, as cp and mv take their arguments.
type Copy struct {
	Selection
	Target    string `json:"target"`
	Recursive bool   `json:"recursive,omitempty"`
	Move      bool   `json:"move,omitempty"`
}

// Copy copies or moves names. No data moves, and files that are replaced go to the trash.
func (s *Service) Copy(ctx context.Context, request Copy) (Written, error) {
	return s.edit(ctx, append([]string{request.Target}, request.Paths...), func(w *Write, tree names.Snapshot, paths []string) error {
		target, sources, done := paths[0], 0, covered{}
		existing, missing := tree.Stat(target)
		into := missing == nil && existing.File == nil
		if parent, missing := tree.Stat(path.Dir(target)); missing != nil {
			return fault.Errorf(fault.NotFound, "%s%s does not exist; make it with 'shoal mkdir -p'", names.Scheme, path.Dir(target))
		} else if parent.File != nil {
			return w.draft.AddFolder(parent.Path) // which says why not
		}
		for _, clean := range paths[1:] {
			err := request.each(tree, clean, func(source names.Node) error {
				switch sources++; {
				case source.Path == names.Root:
					return errRoot("copy or move")
				case source.File == nil && !request.Recursive && !request.Move:
					return errFolder(source)
				case request.Move && !done.add(source.Path):
					return nil
				case into:
					return w.copy(tree, source, path.Join(target, path.Base(source.Path)), request.Move)
				case sources > 1 || source.File != nil && strings.HasSuffix(request.Target, "/"):
					return fault.Errorf(fault.Invalid, "%s%s is not a folder; make it with 'shoal mkdir'", names.Scheme, target)
				}
				return w.copy(tree, source, target, request.Move)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (w *Write) copy(tree names.Snapshot, source names.Node, target string, move bool) error {
	existing, missing := tree.Stat(target)
	switch {
	case names.Within(target, source.Path):
		return fault.Errorf(fault.Invalid, "%s%s would go onto or into itself; choose another target", names.Scheme, source.Path)
	case move && missing == nil && source.File == nil && !tree.Empty(existing):
		return fault.Errorf(fault.Exists, "%s%s already exists and is not empty; remove it, or choose another target", names.Scheme, target)
	}
	for node := range tree.Walk(source, nil) {
		to, err := names.Clean(target + node.Path[len(source.Path):])
		switch {
		case err != nil:
		case node.File != nil:
			err = w.link(node, to, names.ToTrash, func(file *names.File) {
				if !move {
					file.Written = 0
				}
			})
		case node.Output() && missing != nil:
			err = w.draft.AddOutput(to, names.Refuse)
		default:
			err = w.draft.AddFolder(to)
		}
		if err == nil && move {
			err = w.draft.Remove(node, names.Purge)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// link adds a version with the blocks of one that is stored.
func (w *Write) link(source names.Node, target string, fate names.Fate, change func(*names.File)) error {
	file := *source.File
	if file.Written = source.Written.Unix(); change != nil {
		change(&file)
	}
	if old, err := w.draft.AddFile(target, &file, fate); err != nil {
		return err
	} else if fate == names.Purge && old.Write != source.Write { // only the version that lives on may skip the trash
		return errChanged(target)
	}
	w.count(source.Size())
	return w.reuse(source.Path, &file)
}

// Replication asks for another number of copies.
type Replication struct {
	Selection
	Copies int `json:"copies"`
}

// SetCopies changes how many copies files want. Their holders then make or drop them.
func (s *Service) SetCopies(ctx context.Context, request Replication) (Written, error) {
	if err := (Options{Copies: cmp.Or(request.Copies, -1)}).Check(); err != nil {
		return Written{}, err
	}
	return s.edit(ctx, request.Paths, func(w *Write, tree names.Snapshot, paths []string) (err error) {
		done := covered{}
		for i := 0; err == nil && i < len(paths); i++ {
			err = request.each(tree, paths[i], func(top names.Node) error {
				for node := range tree.Files(top, nil) {
					if node.File.Policy.Copies == request.Copies || done.has(node.Path) {
						continue
					}
					if err := w.link(node, node.Path, names.Purge, func(file *names.File) { file.Policy.Copies = request.Copies }); err != nil {
						return err
					}
				}
				done.add(top.Path)
				return nil
			})
		}
		return err
	})
}
