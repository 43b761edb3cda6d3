package main

import (
	"slices"
	"strings"
	"testing"
)

func mustPlan(t *testing.T, args ...string) plan {
	t.Helper()
	o, err := parseOptions(append(args, "--dir", t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	return o.plan
}

func TestCasesShareARivalsMeasurement(t *testing.T) {
	got := mustPlan(t, "--only", "cluster./sort").tasks()
	if want := []task{{shoalOneCopy, sorting}, {sparkCluster, sorting}, {shoalCluster, sorting}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOnlyWhatRunsIsInstalled(t *testing.T) {
	got := mustPlan(t, "--only", "local/grep", "--engines", "duckdb,hadoop").products()
	if !slices.Equal(got, []*product{duckdb}) {
		t.Errorf("got %v, want DuckDB alone", got)
	}
}

func TestGaugedCasesNeedOnlyShoal(t *testing.T) {
	if got := mustPlan(t, "--only", "storage/|faults/|scale/|reuse/").products(); !slices.Equal(got, []*product{shoal}) {
		t.Errorf("got %v, want Shoal alone", got)
	}
}

func TestBadOptions(t *testing.T) {
	for args, want := range map[string]string{
		"--engines flink":               `unknown engine "flink"`,
		"--only (":                      "--only",
		"--only memory --engines spark": "nothing to run",
		"--runs 0":                      "must be positive",
		"--files 1500":                  "multiple of 1000",
		"--waiting 1s":                  "at least 2s",
		"--spill-size lots":             "not a size",
		"--text absent.txt":             "absent.txt is not a file",
		"sort":                          `unexpected argument "sort"`,
	} {
		if _, err := parseOptions(append(strings.Fields(args), "--dir", t.TempDir())); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestANameChoosesOnlyItsCase(t *testing.T) {
	for _, name := range caseNames() {
		if got := mustPlan(t, "--only", name).cases; len(got) != 1 {
			t.Errorf("%s chooses %d cases", name, len(got))
		}
	}
}
