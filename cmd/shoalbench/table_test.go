package main

import (
	"errors"
	"slices"
	"testing"
	"time"
)

func TestVerdicts(t *testing.T) {
	resident := &result{trials: []trial{{memory: 10}, {memory: 60}, {memory: 20}}}
	for _, tt := range []struct {
		goal         target
		ours, theirs *result
		ratio        string
		want         verdict
	}{
		{speedup{4, sparkLocal}, timings("", 100), timings("", 900, 400), "4.0x", met},
		{speedup{4, sparkLocal}, timings("", 1, 100, 100), timings("", 900, 399), "3.9x", missed},
		{speedup{against: sparkLocal}, timings("", 100), timings("", 50), "0.5x", ""},
		{timeLimit(50 * time.Millisecond), timings("", 49, 10, 90), nil, "", met},
		{timeLimit(50 * time.Millisecond), timings("", 50, 10, 90), nil, "", missed},
		{memoryLimit(60), resident, nil, "", met},
		{memoryLimit(59), resident, nil, "", missed},
	} {
		if got := tt.goal.judge(tt.ours, tt.theirs); got.verdict != tt.want || got.ratio != tt.ratio {
			t.Errorf("%v on %v: got %+v, want %q and %q", tt.goal, tt.ours.trials, got, tt.ratio, tt.want)
		}
	}
}

func TestLinesWithoutAComparison(t *testing.T) {
	c := benchCase{"c", grep, shoalLocal, []target{speedup{4, sparkLocal}, speedup{2, duckdbSession}}}
	ours, theirs := task{shoalLocal, grep}, task{duckdbSession, grep}
	broken := &result{err: errors.New("broken")}
	astray := &result{trials: []trial{{engine: "DuckDB", elapsed: time.Second, output: digest{content: content{lines: 1}}}}}
	for name, tt := range map[string]struct {
		found results
		want  line
	}{
		"Shoal alone":  {results{ours: timings("", 5)}, line{"c", "5.0 ms", "5.0 ms", "", "", "", "", ""}},
		"rival alone":  {results{theirs: timings("DuckDB", 5)}, line{"c", "", "", "DuckDB", "5.0 ms", "", "", ""}},
		"Shoal failed": {results{ours: broken, theirs: timings("DuckDB", 5)}, line{"c", "", "", "DuckDB", "5.0 ms", "", "", failed}},
		"rival failed": {results{ours: timings("", 5), theirs: broken}, line{"c", "5.0 ms", "5.0 ms", "DuckDB", "", "", "", failed}},
		"disagreement": {results{ours: timings("", 5), theirs: astray}, line{"c", "5.0 ms", "5.0 ms", "DuckDB", "1.00 s", "200.0x", "2x", differs}},
	} {
		if got := c.lines(tt.found); !slices.Equal(got, []line{tt.want}) {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

func TestTable(t *testing.T) {
	p := mustPlan(t, "--only", "local/grep|idle")
	got := markdown(p.lines(results{
		{shoalLocal, grep}:    timings("", 400, 500, 600),
		{sparkLocal, grep}:    timings("Spark RDD", 2500),
		{duckdbSession, grep}: timings("DuckDB", 900),
		{shoalIdle, idling}:   {trials: []trial{{memory: 40 << 20}, {memory: 42 << 20}}},
	}))
	const want = `| Case        | Shoal    | Shoal's best | Rival     | Rival's best | Ratio | Target          | Verdict    |
| ----------- | -------- | ------------ | --------- | ------------ | ----- | --------------- | ---------- |
| local/grep  | 500.0 ms | 400.0 ms     | Spark RDD | 2.50 s       | 5.0x  | 4x              | met        |
| local/grep  | 500.0 ms | 400.0 ms     | DuckDB    | 900.0 ms     | 1.8x  | 2x              | **missed** |
| memory/idle | 42.0 MiB | 40.0 MiB     |           |              |       | within 60.0 MiB | met        |
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
