// Package build compiles Go jobs with the user's Go toolchain, and keeps the builds.
package build

import (
	"cmp"
	"fmt"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
)

const (
	shoalModule = "github.com/shoalmr/shoal"
	apiPackage  = shoalModule + "/jobs/mr"
)

// Source is a Go job's file or folder.
type Source struct {
	shown  string // as the user wrote it
	dir    string
	file   string // within dir, unless the job is all of that
	root   string // of the module that it needs, if any
	module string
}

// Open finds out what a job needs to be built.
func Open(path string) (*Source, error) {
	absolute, err := filepath.Abs(path)
	if err == nil {
		absolute, err = filepath.EvalSymlinks(absolute)
	}
	if err != nil {
		return nil, err
	}
	s := &Source{shown: path, dir: absolute}
	if info, err := os.Stat(absolute); err != nil {
		return nil, err
	} else if !info.IsDir() {
		s.dir, s.file = filepath.Dir(absolute), filepath.Base(absolute)
	}
	files, err := s.files()
	if err != nil {
		return nil, err
	} else if len(files) == 0 {
		return nil, fmt.Errorf("%s has no Go files, so it is not a job; the job comes first, and then its input", path)
	}
	root, module := enclosingModule(s.dir)
	for _, imported := range importsOf(files) {
		first, _, _ := strings.Cut(imported, "/")
		if own := strings.HasPrefix(imported+"/", module+"/"); strings.HasPrefix(imported, shoalModule+"/") || !own && !strings.Contains(first, ".") {
			continue
		} else if root == "" {
			return nil, fmt.Errorf("%s imports %s, so it needs a module; in its folder, run 'go mod init job' and 'go get %[2]s'", path, imported)
		}
		s.root, s.module = root, module
	}
	return s, nil
}

// Module returns what starts the names of the job's own files in a stack trace.
func (s *Source) Module() string {
	if s.root == "" || s.file != "" {
		return "."
	}
	return s.module
}

// Name returns the last name of the job's file or folder. A folder's ends with a slash, so
// that it is not taken for a built-in.
func (s *Source) Name() string { return cmp.Or(s.file, filepath.Base(s.dir)+"/") }

// Dir returns the job's folder.
func (s *Source) Dir() string { return s.dir }

func (s *Source) files() (paths []string, _ error) {
	if s.file != "" {
		return []string{filepath.Join(s.dir, s.file)}, nil
	}
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") && name[0] != '.' && name[0] != '_' {
			paths = append(paths, filepath.Join(s.dir, name))
		}
	}
	return paths, err
}

// importsOf leaves errors of syntax to the compiler.
func importsOf(paths []string) (all []string) {
	for _, path := range paths {
		if file, _ := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly); file != nil {
			for _, imported := range file.Imports {
				all = append(all, strings.Trim(imported.Path.Value, "\"`"))
			}
		}
	}
	slices.Sort(all)
	return all
}

func enclosingModule(dir string) (root, module string) {
	for below := ""; dir != below; below, dir = dir, filepath.Dir(dir) {
		if content, err := os.ReadFile(filepath.Join(dir, "go.mod")); err == nil {
			return dir, modfile.ModulePath(content)
		}
	}
	return "", ""
}
