package jobs

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/plan"
)

func planText(t *testing.T, spec Spec, text string, splitSize, memory int64) *Local {
	t.Helper()
	spec.Inputs = []string{filepath.Join(t.TempDir(), "in")}
	require.NoError(t, os.WriteFile(spec.Inputs[0], []byte(text), 0o600))
	job, err := Machine{Slots: 2, Memory: memory}.Plan(t.Context(), spec, splitSize)
	require.NoError(t, err)
	return job
}

func runLocal(t *testing.T, job *Local) string {
	t.Helper()
	dir := t.TempDir()
	status, listing := job.Run(t.Context(), LocalOptions{Dir: dir})
	require.Equal(t, Done, status.State, status.Error)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, status.Parts+1, "the parts, the marker and no spills")
	var output strings.Builder
	for _, name := range listing.Names {
		data, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		output.Write(data)
	}
	return output.String()
}

func TestLocalJobsAreTheSameAtEveryCut(t *testing.T) {
	const text = "\xef\xbb\xbfef\r\nab ef\r\ncd\r"
	for size := range int64(len(text)) {
		for want, spec := range map[string]Spec{
			"ab ef\ncd\nef\n":       {Job: "sort", Reducers: 3},
			"ab\t1\ncd\t1\nef\t2\n": {Job: "wordcount"},
			"ef\nab ef\n":           {Job: "grep", Params: map[string]string{"pattern": "f$"}},
		} {
			require.Equal(t, want, runLocal(t, planText(t, spec, text, size+1, 1<<30)))
		}
	}
}

func TestOneKeyFiveMillionTimesWithNoCombinerInLittleMemory(t *testing.T) {
	text := strings.Repeat("key\n", 5_000_000)
	require.True(t, text == runLocal(t, planText(t, Spec{Job: "sort", Reducers: 1}, text, 8<<20, LeastMemory)))
}

func TestACancelledLocalJobIsNotMarkedWhole(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	dir := t.TempDir()
	status, _ := planText(t, Spec{Job: "sort"}, "b\na\n", 1, LeastMemory).Run(ctx, LocalOptions{Dir: dir})
	require.Equal(t, Cancelled, status.State)
	require.NoFileExists(t, filepath.Join(dir, SuccessName))
}

func TestPartNamesSortInOrder(t *testing.T) {
	require.Equal(t, "part-00007", plan.Stage{Tasks: 100_000}.PartName(7))
	require.Less(t, plan.Stage{Tasks: 100_001}.PartName(99_999), plan.Stage{Tasks: 100_001}.PartName(100_000))
}
