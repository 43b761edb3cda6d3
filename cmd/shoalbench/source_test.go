package main

import (
	"strings"
	"testing"
)

func TestEveryJobFileIsEmbedded(t *testing.T) {
	for _, c := range cases {
		if err := (&series{workload: c.workload, work: t.TempDir()}).writeSource(); err != nil {
			t.Errorf("%s: %v", c.name, err)
		}
	}
}

func TestRunArgs(t *testing.T) {
	for w, want := range map[*workload]string{
		sorting:   "run sort in -o out",
		goSorting: "run sort.go in -o out",
		pagerank:  "run pagerank in -o out -p rounds=10",
	} {
		if got := strings.Join(runArgs(w, "in", "out", nil), " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
