package jobs

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/plan"
)

// userJob is a build or a script, on a machine with the least memory.
type userJob struct {
	Spec
	machine Machine
}

func writeTemp(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func newUserJob(t *testing.T, name string, target plan.Target, path string) userJob {
	t.Helper()
	machine := Machine{Code: Paths{}, Slots: 2, Memory: LeastMemory}
	hash, err := machine.Code.Add(path)
	require.NoError(t, err)
	return userJob{Spec{Job: name, Reducers: 1, Builds: map[plan.Target]plan.Hash{target: hash}}, machine}
}

func scriptJob(t *testing.T, source string) userJob {
	t.Helper()
	return newUserJob(t, "job.star", plan.Script, writeTemp(t, "job.star", source))
}

func (j userJob) with(param, value string) userJob {
	j.Params = map[string]string{param: value}
	return j
}

// run takes the text of each input file.
func (j userJob) run(t *testing.T, texts ...string) (result, failure string) {
	t.Helper()
	for _, text := range texts {
		j.Inputs = append(j.Inputs, writeTemp(t, "in", text))
	}
	local, err := j.machine.Plan(t.Context(), j.Spec, 8<<20)
	require.NoError(t, err)
	defer local.Close()
	dir := t.TempDir()
	status, listing := local.Run(t.Context(), LocalOptions{Dir: dir})
	for _, name := range listing.Names {
		part, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		result += string(part)
	}
	return result, status.Error
}

func racing() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func TestAScriptCountsOneKeyFiveMillionTimesInLittleMemory(t *testing.T) {
	if racing() {
		t.Skip("the race detector makes this ten times slower")
	}
	// Together the values are more than its process may hold.
	result, failure := scriptJob(t, `
padding = "x" * 50
def map(line):
    for _ in range(1000): emit(line, padding)
def reduce(key, values):
    for _ in values: pass
    emit(key, len(values))
`).run(t, strings.Repeat("key\n", 5000))
	require.Equal(t, "key\t5000000\n", result, failure)
}

func TestAScriptReadsSideFilesAndHugeRecordsInItsProcess(t *testing.T) {
	job := scriptJob(t, "\xef\xbb\xbfdef map(line):\r\n    emit(len(line), side_file('names').split('\\n')[1])\r\n")
	hash, err := job.machine.Code.Add(writeTemp(t, "names", "a\r\nb\r\n"))
	require.NoError(t, err)
	job.Files = map[string]plan.Hash{"names": hash}
	result, failure := job.run(t, "a\n"+strings.Repeat("x", 20<<20)+"\nbc\n")
	require.Equal(t, "1\tb\n2\tb\n20971520\tb\n", result, failure)
}

func TestTryChecksTheResultAndTheCombiner(t *testing.T) {
	const start = "sample = '1\\n2\\n3\\n10\\n'\nexpect = 'n 16'\ndef map(line): emit('n', int(line))\n"
	for _, c := range []struct{ code, result, mismatch, warning string }{
		{"def reduce(k, v): emit(k, sum(v))\ncombine = reduce", "n\t16\n", "", ""},
		{"def reduce(k, v): emit(k, sum(v) / len(v))", "n\t4\n", `"n 16" expected`, ""},
		{"def reduce(k, v): emit(k, sum(v) / len(v))\ncombine = reduce", "", "expected", "the combiner changes the answer"},
		{"def reduce(k, v): emit(k, len(v))\ncombine = reduce", "", "expected", "the combiner changes the answer"},
	} {
		job := scriptJob(t, start+c.code)
		trial, err := job.machine.Trial(t.Context(), job.Spec, nil, 0)
		require.NoError(t, err)
		report, err := trial.Try(t.Context())
		require.NoError(t, err)
		require.True(t, report.Checked)
		require.Contains(t, report.Result, c.result)
		for want, got := range map[*string]string{&c.mismatch: report.Mismatch, &c.warning: strings.Join(report.Warnings, "")} {
			require.Contains(t, got, *want, c.code)
			require.Equal(t, *want == "", got == "", got)
		}
	}
}

func TestAParameterThatTheJobNeverNamesIsRefused(t *testing.T) {
	job := scriptJob(t, "def map(line): emit(param('threshold', 1))").with("treshold", "2")
	require.ErrorContains(t, job.machine.Check(t.Context(), job.Spec), `takes no parameter "treshold"; it asks for threshold`)
	job = scriptJob(t, "def map(line): emit(param(line, 1))").with("any", "2")
	require.NoError(t, job.machine.Check(t.Context(), job.Spec))
}
