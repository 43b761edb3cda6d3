package build

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	gobuild "go/build"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/shoalmr/shoal/jobs/internal/shelf"
	"github.com/shoalmr/shoal/jobs/plan"
)

// shownErrors is how many of the compiler's lines an error has.
const shownErrors = 10

// toolchain runs the go command for one job and target.
type toolchain struct {
	source   *Source
	scratch  string
	library  string
	dir      string // that it runs in, which decides the module
	env      []string
	flags    []string
	packages []string
}

func (b Builder) toolchain(s *Source, target plan.Target) (t *toolchain, err error) {
	if _, err := exec.LookPath("go"); err != nil {
		return nil, fmt.Errorf("building %s needs Go %s or later, from https://go.dev/dl/; a .star job needs nothing", s.shown, goVersion)
	}
	system, architecture, _ := strings.Cut(string(target), "/")
	if target == plan.Wasm {
		system, architecture = "wasip1", "wasm"
	}
	t = &toolchain{source: s, flags: []string{"-buildvcs=false", "-tags=timetzdata"}, env: append(os.Environ(),
		"GOOS="+system, "GOARCH="+architecture, "GOAMD64=v1", "GOARM64=v8.0", "CGO_ENABLED=0", "GO111MODULE=on", "GOWORK=off", "GOFLAGS=-mod=mod")}
	shelf.Shelf(b.Dir).Trim()
	if err = os.MkdirAll(b.Dir, 0o700); err == nil {
		t.library, err = b.unpack()
	}
	if err == nil {
		t.scratch, err = os.MkdirTemp(b.Dir, "new-")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make a place to build %s: %w", s.shown, err)
	}
	if t.dir, t.packages = t.library, []string{"."}; s.root != "" {
		t.dir, err = s.dir, t.useLibrary()
	}
	if err == nil && (s.root == "" || s.file != "") {
		t.packages, err = s.files()
	}
	if s.root == "" && s.file == "" { // the go command applies no constraints to files that it is given
		context := gobuild.Default
		context.GOOS, context.GOARCH, context.CgoEnabled = system, architecture, false
		t.packages = slices.DeleteFunc(t.packages, func(path string) bool {
			match, err := context.MatchFile(s.dir, filepath.Base(path))
			return err == nil && !match
		})
	}
	if err != nil {
		t.close()
	}
	return t, err
}

func (t *toolchain) close() { _ = os.RemoveAll(t.scratch) } // else it goes when it is old

// useLibrary builds the job's module with the library that fits this program, leaving its own
// go.mod as it is. A module that has vendored the library is taken at its word.
func (t *toolchain) useLibrary() error {
	root := t.source.root
	if _, err := os.Stat(filepath.Join(root, "vendor", filepath.FromSlash(apiPackage))); err == nil {
		t.flags = append(t.flags, "-mod=vendor")
		return nil
	}
	content, err := os.ReadFile(filepath.Join(root, "go.mod"))
	if err != nil {
		return err
	}
	module, err := modfile.Parse(filepath.Join(root, "go.mod"), content, nil)
	if err == nil && t.source.module != shoalModule {
		err = errors.Join(module.AddRequire(shoalModule, "v0.0.0"), module.AddReplace(shoalModule, "", t.library, ""))
	}
	if err != nil {
		return err
	}
	module.Cleanup()
	sums, _ := os.ReadFile(filepath.Join(root, "go.sum")) // it may have none
	copied := filepath.Join(t.scratch, "go.mod")
	t.flags = append(t.flags, "-modfile="+copied)
	return cmp.Or(os.WriteFile(copied, modfile.Format(module.Syntax), 0o600), os.WriteFile(filepath.Join(t.scratch, "go.sum"), sums, 0o600))
}

func (t *toolchain) run(ctx context.Context, command string, flags ...string) ([]byte, error) {
	var complaints bytes.Buffer
	tool := exec.CommandContext(ctx, "go", slices.Concat([]string{command}, t.flags, flags, t.packages)...)
	tool.Dir, tool.Env, tool.Stderr = t.dir, append(slices.Clip(t.env), "PWD="+t.dir), &complaints
	output, err := tool.Output()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, errors.New(cmp.Or(t.explain(complaints.String()), err.Error()))
	}
	return output, nil
}

var placePattern = regexp.MustCompile(`(?m)^(\S.*?\.go):(\d)`)

// explain keeps the compiler's errors, with paths as seen from where the user is.
func (t *toolchain) explain(complaints string) string {
	here, _ := os.Getwd()
	complaints = placePattern.ReplaceAllStringFunc(complaints, func(place string) string {
		parts := placePattern.FindStringSubmatch(place)
		path := parts[1]
		if !filepath.IsAbs(path) {
			path = filepath.Join(t.dir, path)
		}
		if relative, err := filepath.Rel(here, path); err == nil && len(relative) < len(path) {
			path = relative
		}
		return path + ":" + parts[2]
	})
	var lines []string
	for line := range strings.Lines(complaints) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' && !strings.HasPrefix(line, "go: downloading") && len(lines) < shownErrors {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}

func (t *toolchain) build(ctx context.Context, path string, flags ...string) error {
	_, err := t.run(ctx, "build", append(flags, "-o", path)...)
	return err
}

// listed is what 'go list' says of a package.
type listed struct {
	Dir, ImportPath, Name string
	Standard              bool
	EmbedPatterns         []string
	Module                *listedModule
}

type listedModule struct {
	Version, Dir string
	Replace      *listedModule
}

// inputs lists all that the build is made from and that can change.
func (t *toolchain) inputs(ctx context.Context) (inputs []input, _ error) {
	output, err := t.run(ctx, "list", "-deps", "-json=Dir,ImportPath,Name,Standard,EmbedPatterns,Module")
	if err != nil {
		return nil, err
	}
	var p listed
	s, usesAPI := t.source, false
	if s.root != "" {
		inputs = append(inputs, input{s.root, []string{"go.mod", "go.sum", "vendor/modules.txt"}})
	}
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		if p = (listed{}); decoder.Decode(&p) != nil {
			return nil, errors.New("cannot read what 'go list' has printed")
		}
		usesAPI = usesAPI || p.ImportPath == apiPackage
		versioned := p.Module != nil && cmp.Or(p.Module.Replace, p.Module).Version != ""
		if vendor := filepath.Join(s.root, "vendor") + string(filepath.Separator); strings.HasPrefix(p.Dir, vendor) {
			versioned = false
		} else if !versioned && p.Module != nil && p.Module.Replace != nil && p.Module.Dir != t.library {
			inputs = append(inputs, input{p.Module.Dir, []string{"go.mod"}})
		}
		if p.Standard || versioned || strings.HasPrefix(p.Dir, t.library) {
			continue
		}
		in := input{p.Dir, []string{"*.go", "*.s", "*.h"}}
		if p.ImportPath == "command-line-arguments" && s.file != "" {
			in.Patterns = []string{regexp.QuoteMeta(s.file)}
		}
		for _, pattern := range p.EmbedPatterns {
			in.Patterns = append(in.Patterns, strings.TrimPrefix(pattern, "all:"))
		}
		inputs = append(inputs, in)
	}
	if p.Name != "main" || !usesAPI { // the job is listed last
		return nil, fmt.Errorf("%s is not a job: it must be package main, and call mr.Main; see what 'shoal new job.go' writes", s.shown)
	}
	return inputs, nil
}
