package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Glob returns the path if it exists, and otherwise what it matches as a pattern,
// for shells that leave that to the program.
func Glob(pattern string) []string {
	if _, err := os.Lstat(pattern); err == nil || errors.Is(err, fs.ErrPermission) {
		return []string{pattern}
	}
	matches, _ := doublestar.FilepathGlob(pattern, doublestar.WithNoHidden(), doublestar.WithNoFollow()) // a malformed pattern matches nothing
	slices.Sort(matches)
	return matches
}

// Physical resolves the links before a path's last "..", which cleaning the path
// would otherwise make lead elsewhere.
func Physical(local string) string {
	i := strings.LastIndex("/"+filepath.ToSlash(local)+"/", "/../")
	if i <= 0 {
		return local
	}
	resolved, err := filepath.EvalSymlinks(local[:i+2])
	if err != nil {
		return local // using it will say why
	}
	return resolved + local[i+2:]
}

// Walk calls visit for root and all below it in name order, each folder before
// its contents, leaving out the names for which skip is true. relative is the
// way from root, with slashes. Links are followed; a loop of them, or anything
// but a file or a folder, is an error.
func Walk(root string, skip func(name string) bool, visit func(local, relative string, info fs.FileInfo) error) error {
	var walk func(local, relative string, above []fs.FileInfo) error
	walk = func(local, relative string, above []fs.FileInfo) error {
		info, err := os.Stat(local)
		switch {
		case err != nil:
			return Unreadable(local, err)
		case info.Mode().IsRegular():
			return visit(local, relative, info)
		case !info.IsDir():
			return fmt.Errorf("%s is not a file or a folder; move it away, or name just the files", local)
		case slices.ContainsFunc(above, func(folder fs.FileInfo) bool { return os.SameFile(folder, info) }):
			return fmt.Errorf("the link %s leads back to a folder that contains it; remove it, or name just the files", local)
		}
		entries, err := os.ReadDir(local)
		if err != nil {
			return Unreadable(local, err)
		}
		err = visit(local, relative, info)
		for _, entry := range entries {
			if err == nil && (skip == nil || !skip(entry.Name())) {
				err = walk(filepath.Join(local, entry.Name()), path.Join(relative, entry.Name()), append(above, info))
			}
		}
		return err
	}
	return walk(Physical(root), ".", nil)
}
