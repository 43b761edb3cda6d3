package main

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func timings(engine string, milliseconds ...time.Duration) *result {
	return &result{trials: collect(milliseconds, func(ms time.Duration) trial {
		return trial{engine: engine, elapsed: ms * time.Millisecond}
	})}
}

func TestMedian(t *testing.T) {
	for want, r := range map[time.Duration]*result{7: timings("", 7), 20: timings("", 90, 10, 20), 25: timings("", 30, 90, 10, 20)} {
		if got := r.median(); got != want*time.Millisecond {
			t.Errorf("median of %v = %v, want %d ms", r.trials, got, want)
		}
	}
}

func TestBestIsTheFastestWarmRunOfAnyAPI(t *testing.T) {
	r := &result{trials: []trial{
		{engine: "DataFrame", elapsed: 1, warmUp: true},
		{engine: "DataFrame", elapsed: 5},
		{engine: "RDD", elapsed: 9, warmUp: true},
		{engine: "RDD", elapsed: 3},
		{engine: "RDD", elapsed: 4},
	}}
	if got := r.best(); got.engine != "RDD" || got.elapsed != 3 {
		t.Errorf("best = %#v", got)
	}
}

func TestProblems(t *testing.T) {
	right, wrong := content{2, 0xa}, content{2, 0xb}
	for _, tt := range []struct {
		name         string
		workload     *workload
		ours, theirs digest
		err          error
		want         string
	}{
		{"agreement", sorting, digest{right, false}, digest{right, false}, nil, ""},
		{"order matters only to sort", wordcount, digest{right, true}, digest{right, false}, nil, ""},
		{"other lines", wordcount, digest{wrong, false}, digest{right, false}, nil, "Shoal: 2 lines, sum 000000000000000b"},
		{"unsorted", sorting, digest{right, true}, digest{right, false}, nil, "Shoal: 2 lines, sum 000000000000000a, out of order"},
		{"both unlike the input", sorting, digest{wrong, false}, digest{wrong, false}, nil, "the input: 2 lines"},
		{"failure", grep, digest{right, false}, digest{right, false}, errors.New("disk full"), "disk full"},
	} {
		tasks := []task{{shoalLocal, tt.workload}, {duckdbSession, tt.workload}}
		found := results{
			tasks[0]: {source: right, trials: []trial{{engine: "Shoal", output: tt.ours}}},
			tasks[1]: {source: right, trials: []trial{{engine: "DuckDB", output: tt.theirs, warmUp: true}}, err: tt.err},
		}
		err := found.problems(tasks)
		if (err == nil) != (tt.want == "") || err != nil && strings.Count(err.Error(), tt.want) != 1 {
			t.Errorf("%s: got %v, want %q", tt.name, err, tt.want)
		}
	}
}
