package hadoop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/jobs/streaming"
	"github.com/shoalmr/shoal/node/client"
)

// files finds what a command line's paths name, as Hadoop does.
type files struct {
	Options
	// connect is called only for a path in the cluster, so that local ones need no peer.
	connect func() (*client.Client, error)
}

// pathError is in Hadoop's words.
type pathError struct{ path, problem string }

func (e pathError) Error() string { return fmt.Sprintf("`%s': %s", e.path, e.problem) }

// The problems.
const (
	isMissing  = "No such file or directory"
	exists     = "File exists"
	isFolder   = "Is a directory"
	isNoFolder = "Is not a directory"
)

func (o Options) copies() (int, error) {
	n, err := o.Properties.Number(streaming.Replication, 0, 1, place.MaxCopies)
	return int(n), err
}

func (f files) cluster() (c cluster, err error) {
	if c.options.Copies, err = f.copies(); err == nil {
		c.Client, err = f.connect()
	}
	return c, err
}

func (f files) storeOf(l location) (store, error) {
	if l.local {
		return machine{}, nil
	}
	return f.cluster()
}

// stat leaves the entry's place filled in even if nothing is there.
func (f files) stat(ctx context.Context, l location, shown string) (e entry, found bool, _ error) {
	s, err := f.storeOf(l)
	if err == nil {
		e, err = s.stat(ctx, l.path)
	}
	if e.location, e.shown = l, shown; errors.Is(err, fs.ErrNotExist) {
		return e, false, nil
	}
	return e, err == nil, err
}

func (f files) children(ctx context.Context, folder entry) ([]entry, error) {
	s, err := f.storeOf(folder.location)
	if err != nil {
		return nil, err
	}
	children, err := s.list(ctx, folder.path)
	for i := range children {
		children[i].shown = below(folder.shown, path.Base(children[i].path))
	}
	return children, err
}

func below(shown, name string) string {
	if shown == "." {
		return name
	} else if strings.HasSuffix(shown, "/") {
		return shown + name
	}
	return shown + "/" + name
}

// tidy writes a path as Hadoop shows it: as it was given, but without needless slashes and dots.
func tidy(text string) string {
	if m := uri(text); m != nil {
		return text[:len(text)-len(m[3])] + path.Clean("/"+m[3])
	}
	return path.Clean(text)
}

// match returns what is at a path or else what it matches as a pattern, in which * also matches a leading dot.
func (f files) match(ctx context.Context, text string, local bool) (found []entry, _ error) {
	locate := f.locate
	if local {
		locate = func(text string) (location, error) { return f.locateFrom(text, true) }
	}
	var expand func(text string) ([]entry, error)
	expand = func(text string) (matches []entry, _ error) {
		l, err := locate(text)
		if err != nil {
			return nil, err
		}
		shown := tidy(text)
		if e, found, err := f.stat(ctx, l, shown); found || err != nil || !strings.ContainsAny(shown, `*?[{\`) {
			return slices.Repeat([]entry{e}, count(found)), err
		}
		above, name := path.Split(shown)
		folders, err := expand(cmp.Or(above, "."))
		for i := 0; err == nil && i < len(folders); i++ {
			var children []entry
			if folders[i].dir {
				children, err = f.candidates(ctx, folders[i], name)
			}
			matches = append(matches, children...)
		}
		return matches, err
	}
	for _, pattern := range flatten(text) {
		matches, err := expand(pattern)
		if found = append(found, matches...); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(found, func(a, b entry) int { return strings.Compare(a.path, b.path) })
	return slices.CompactFunc(found, func(a, b entry) bool { return a.path == b.path }), nil
}

func count(is bool) int {
	if is {
		return 1
	}
	return 0
}

// candidates returns the children of a folder that a name matches.
func (f files) candidates(ctx context.Context, folder entry, pattern string) ([]entry, error) {
	if !names.IsPattern(pattern) && !strings.Contains(pattern, `\`) {
		e, found, err := f.stat(ctx, folder.join(pattern), below(folder.shown, pattern))
		return slices.Repeat([]entry{e}, count(found)), err
	}
	children, err := f.children(ctx, folder)
	return slices.DeleteFunc(children, func(child entry) bool {
		matches, _ := doublestar.Match(pattern, path.Base(child.path)) // a malformed pattern matches only itself
		return !matches && pattern != path.Base(child.path)
	}), err
}
