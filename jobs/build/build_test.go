package build_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/build"
	"github.com/shoalmr/shoal/jobs/plan"
)

// job returns a job that emits an expression for its one record.
func job(imports, declarations, expression string) string {
	return `package main
import ("github.com/shoalmr/shoal/jobs/mr"; ` + imports + `)
` + declarations + `
func main() { mr.Main(func(p *mr.Plan) {
	p.Sample("x")
	mr.Map(p.Lines(0), func(line string, out *mr.Out[string, mr.None]) error {
		out.Emit(` + expression + `, mr.None{})
		return nil
	}).Write()
}) }
`
}

// desk is a user's folder, with no network.
type desk struct {
	*testing.T
	builder build.Builder
	builds  int
}

func newDesk(t *testing.T, files map[string]string) *desk {
	t.Helper()
	t.Setenv("GOPROXY", "off")
	t.Chdir(t.TempDir())
	d := &desk{T: t}
	d.builder = build.Builder{Dir: t.TempDir(), Library: jobs.Library(), Building: func() { d.builds++ }}
	for name, content := range files {
		d.write(name, content)
	}
	return d
}

func (d *desk) write(name, content string) {
	require.NoError(d, os.MkdirAll(filepath.Dir(name), 0o700))
	require.NoError(d, os.WriteFile(name, []byte(content), 0o600))
}

// try returns a job's result or its error.
func (d *desk) try(name string) string {
	source, err := build.Open(name)
	if err != nil {
		return err.Error()
	}
	target := jobs.Platform()
	if target == "" {
		target = plan.Wasm
	}
	built, err := d.builder.Build(d.Context(), source, target)
	if err != nil {
		return filepath.ToSlash(err.Error())
	}
	machine := jobs.Machine{Code: jobs.Paths{}, Slots: 1, Memory: jobs.LeastMemory}
	hash, err := machine.Code.Add(built)
	require.NoError(d, err)
	trial, err := machine.Trial(d.Context(), jobs.Spec{Job: source.Name(), Module: source.Module(), Builds: map[plan.Target]plan.Hash{target: hash}}, nil, 0)
	if err != nil {
		return err.Error()
	}
	report, err := trial.Try(d.Context())
	if err != nil {
		return err.Error()
	}
	return report.Result
}

func TestALoneFileIsBuiltOfflineAndOnlyWhenItChanges(t *testing.T) {
	const name, embedding = "my jobs/job[1].go", "//go:embed text\nvar text string"
	d := newDesk(t, map[string]string{name: job(`_ "embed"`, embedding, "line + text"), "my jobs/text": "1", "my jobs/other.go": "not Go"})
	require.Equal(t, "x1\n", d.try(name))
	d.write("my jobs/text", "2")
	require.Equal(t, "x2\n", d.try(name))
	d.write(name, job(`_ "embed"`, embedding, "text[len(line)+1:]"))
	require.Regexp(t, `^job\[1\].go:8: at line 1 of sample, "x": panic: `, d.try(name))

	d.write("my jobs/other.go", "still not Go")
	t.Setenv("PATH", "")
	require.Contains(t, d.try(name), "panic: ")
	require.Equal(t, 3, d.builds)
	d.write(name, job("", "", "line"))
	require.Contains(t, d.try(name), "needs Go 1.")
}

func TestAModuleIsBuiltWithItsOwnDependencies(t *testing.T) {
	const module = "module example.com/job\ngo 1.22\nrequire example.com/dep v0.0.0\nreplace example.com/dep => ../dep\n"
	d := newDesk(t, map[string]string{
		"job/go.mod":       module,
		"job/cmd/main.go":  job(`"example.com/dep"; "example.com/job/part"`, "", "part.Cut(line, dep.N)"),
		"job/part/part.go": "package part\n\nfunc Cut(s string, n int) string { return s[:n] }\n",
		"dep/go.mod":       "module example.com/dep\n",
		"dep/dep.go":       "package dep\nvar N = 1\n",
	})
	require.Equal(t, "x\n", d.try("job/cmd"))
	require.Equal(t, "x\n", d.try("job/cmd"))
	require.Equal(t, 1, d.builds)
	d.write("dep/dep.go", "package dep\nvar N = 99\n")
	require.Regexp(t, `^part/part.go:3: at line 1 of sample, "x": panic: `, d.try("job/cmd"))
	require.Regexp(t, `^main.go:7: `, d.try("job/cmd/main.go"))
	d.write("job/part/more.go", "package part\nvar _ int = \"\"\n")
	require.Regexp(t, `^job/part/more.go:2:13: cannot use`, d.try("job/cmd"))

	after, err := os.ReadFile("job/go.mod")
	require.NoError(t, err)
	require.Equal(t, module, string(after))
	require.NoFileExists(t, "job/go.sum")
}

func TestMistakes(t *testing.T) {
	d := newDesk(t, map[string]string{
		"a/types.go":  job("", "", "missing"),
		"a/syntax.go": job("", "func {", "line"),
		"a/import.go": job(`"nosuch"`, "", "line"),
		"a/needs.go":  job(`"example.com/dep"`, "", "dep.X"),
		"a/plain.go":  "package main\nfunc main() {}\n",
		"a/lib.go":    "package lib\nimport _ \"github.com/shoalmr/shoal/jobs/mr\"\n",
		"a/idle.go":   "package main\nimport _ \"github.com/shoalmr/shoal/jobs/mr\"\nfunc main() {}\n",
		"a/empty.go":  "",
		"data/in.txt": "",
	})
	for name, want := range map[string]string{
		"a/types.go":  `^a/types.go:7:12: undefined: missing$`,
		"a/syntax.go": `^a/syntax.go:3:6: syntax error`,
		"a/import.go": `^a/import.go:2:\d+: package nosuch is not in std`,
		"a/needs.go":  `^a/needs.go imports example.com/dep, so it needs a module`,
		"a/plain.go":  `^a/plain.go is not a job`,
		"a/lib.go":    `^a/lib.go is not a job`,
		"a/idle.go":   `^idle.go: its main function must call mr.Main`,
		"a/empty.go":  `^a/empty.go:1:1: expected 'package'`,
		"data":        `^data has no Go files`,
	} {
		require.Regexp(t, want, d.try(name))
	}
}

func TestTheLibraryHasAllThatItImports(t *testing.T) {
	library, packages := jobs.Library(), 0
	for top, files := range library {
		require.NoError(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || strings.HasSuffix(name, "_test.go") {
				return err
			}
			content, err := fs.ReadFile(files, name)
			require.NoError(t, err)
			file, err := parser.ParseFile(token.NewFileSet(), name, content, parser.ImportsOnly)
			require.NoError(t, err)
			for _, spec := range file.Imports {
				imported := strings.Trim(spec.Path.Value, `"`)
				if first, _, _ := strings.Cut(imported, "/"); strings.Contains(first, ".") {
					folder, rest, _ := strings.Cut(strings.TrimPrefix(imported, "github.com/shoalmr/shoal/"), "/")
					require.Contains(t, library, folder, "%s imports %s", path.Join(top, name), imported)
					_, err := fs.Stat(library[folder], rest)
					require.NoError(t, err, "%s imports %s", path.Join(top, name), imported)
					packages++
				}
			}
			return nil
		}))
	}
	require.NotZero(t, packages)
}
