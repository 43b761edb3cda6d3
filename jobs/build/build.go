package build

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/jobs/internal/shelf"
	"github.com/shoalmr/shoal/jobs/plan"
)

// goVersion is the least that the library needs.
const goVersion = "1.26.0"

// Builder builds jobs in a folder of its own.
type Builder struct {
	Dir string
	// Library is the packages that jobs import, by their top folders in Shoal's module.
	Library map[string]fs.FS
	// Building is told when there is no build to reuse.
	Building func()
}

// input is some of the files that a build is made from.
type input struct {
	Dir      string
	Patterns []string
}

// Build returns the path of a job's build for a target. While the job's files are unchanged,
// it runs no tool.
func (b Builder) Build(ctx context.Context, s *Source, target plan.Target) (string, error) {
	identity := fmt.Sprintln(b.library().hash, target, s.dir, s.file, s.root)
	list := filepath.Join(b.Dir, digest(identity)+".json")
	var inputs []input
	if saved, err := os.ReadFile(list); err == nil && json.Unmarshal(saved, &inputs) == nil {
		if path := b.pathFor(identity, inputs); shelf.Touch(path) && shelf.Touch(list) {
			return path, nil
		}
	}
	b.Building()
	t, err := b.toolchain(s, target)
	if err != nil {
		return "", err
	}
	defer t.close()
	if inputs, err = t.inputs(ctx); err != nil {
		return "", err
	}
	path, built := b.pathFor(identity, inputs), filepath.Join(t.scratch, "job")
	flags := []string{"-trimpath", "-ldflags=-s -w"}
	if strings.HasSuffix(string(target), "/arm64") {
		flags = append(flags, "-gcflags=all=-d=fmahash=n") // no fused operations, which round otherwise than other targets do
	}
	if err := t.build(ctx, built, flags...); err != nil {
		return "", err
	} else if b.pathFor(identity, inputs) != path {
		return "", fmt.Errorf("%s has changed while it was built; try again", s.shown)
	}
	saved, _ := json.Marshal(inputs) // it has only strings
	return path, cmp.Or(syncFile(built), os.Rename(built, path), os.WriteFile(list, saved, 0o600))
}

// BuildForDebugger builds a job for this machine, with nothing of its own code optimized away.
func (b Builder) BuildForDebugger(ctx context.Context, s *Source, path string) error {
	b.Building()
	t, err := b.toolchain(s, plan.Target(runtime.GOOS+"/"+runtime.GOARCH))
	if err != nil {
		return err
	}
	defer t.close()
	flags := []string{"-gcflags=-N -l"}
	if s.root != "" && s.module != shoalModule {
		flags = append(flags, "-gcflags="+s.module+"/...=-N -l")
	}
	return t.build(ctx, path, flags...)
}

func syncFile(path string) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return disk.Finish(f)
}

func digest(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }

// pathFor names a build by what its inputs hold now. One that cannot be read holds nothing.
func (b Builder) pathFor(identity string, inputs []input) string {
	for _, in := range inputs {
		identity += digestOf(os.DirFS(in.Dir), in.Patterns...)
	}
	return filepath.Join(b.Dir, digest(identity))
}

func digestOf(files fs.FS, patterns ...string) string {
	hash := sha256.New()
	walkFiles(files, patterns, func(name string, content []byte) { _, _ = fmt.Fprintf(hash, "%q %d %s", name, len(content), content) })
	return digest(string(hash.Sum(nil)))
}

func walkFiles(files fs.FS, patterns []string, visit func(name string, content []byte)) {
	for _, pattern := range patterns {
		matches, _ := fs.Glob(files, pattern)
		for _, match := range matches {
			_ = fs.WalkDir(files, match, func(name string, _ fs.DirEntry, _ error) error {
				if content, err := fs.ReadFile(files, name); err == nil && !strings.HasSuffix(name, "_test.go") {
					visit(name, content)
				}
				return nil
			})
		}
	}
}

type library struct{ hash, dir string }

func (b Builder) library() (l library) {
	for _, top := range slices.Sorted(maps.Keys(b.Library)) {
		l.hash = digest(l.hash + digestOf(b.Library[top], "*"))
	}
	l.dir = filepath.Join(b.Dir, "library-"+l.hash)
	return l
}

// unpack makes the library a module on disk, and returns its folder.
func (b Builder) unpack() (dir string, err error) {
	if dir = b.library().dir; shelf.Touch(dir) {
		return dir, nil
	}
	fresh := filepath.Join(b.Dir, "new-"+rand.Text())
	defer func() { _ = os.RemoveAll(fresh) }() // else it goes when it is old
	write := func(name string, content []byte) {
		path := filepath.Join(fresh, name)
		err = cmp.Or(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600), syncFile(path))
	}
	write("go.mod", fmt.Appendf(nil, "module %s\n\ngo %s\n", shoalModule, goVersion))
	for top, files := range b.Library {
		walkFiles(files, []string{"*"}, func(name string, content []byte) { write(top+"/"+name, content) })
	}
	if err == nil {
		if err = os.Rename(fresh, dir); shelf.Touch(dir) { // another command may have been first
			err = nil
		}
	}
	return dir, err
}
