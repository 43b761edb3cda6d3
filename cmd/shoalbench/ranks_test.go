package main

import (
	"strings"
	"testing"
)

func digestAsRanks(t *testing.T, b *bench, parts map[string]string) (digest, error) {
	t.Helper()
	s := &series{bench: b, workload: pagerank}
	return s.digest(func(d *digester) error { return d.readFiles(t.Context(), writeTree(t, parts)) })
}

func TestRanksAgreeToOnePartInAMillion(t *testing.T) {
	for output, agrees := range map[string]bool{
		"1\t0.25\n2\t0.7499\n10\t0.0001\n":            true,
		"10\t1.0E-4\n2\t0.7499\n1\t2.5e-01":           true,
		"1\t0.2499998\n2\t0.7499002\n10\t0.0001\n":    true,
		"1\t0.2499997\n2\t0.7499003\n10\t0.0001\n":    false,
		"1\t0.25\n2\t0.7499\n10\t0.0001000002\n":      false,
		"2\t0.25\n1\t0.7499\n10\t0.0001\n":            false,
		"1\t0.25\n2\t0.7499\n11\t0.0001\n":            false,
		"1\t0.25\n2\t0.7499\n10\t0.0001\n10\t1e-12\n": false,
	} {
		b := &bench{}
		first, err := digestAsRanks(t, b, map[string]string{"part-0": "2\t0.7499\n", "part-1": "1\t0.25\n10\t0.0001\n"})
		if err != nil {
			t.Fatal(err)
		}
		if got, err := digestAsRanks(t, b, map[string]string{"part-0": output}); err != nil || (got == first) != agrees {
			t.Errorf("%q: got %v, %v against %v; want agreement to be %v", output, got, err, first, agrees)
		}
	}
}

func TestRanksThatAreWrongByThemselves(t *testing.T) {
	for output, want := range map[string]string{
		"":                 "sum to 0",
		"1\t1\n2\t1\n":     "sum to 2",
		"1\t1\n2\tNaN\n":   "sum to NaN",
		"1\t1\n2\t+Inf\n":  "sum to +Inf",
		"1 0.5\n2\t0.5\n":  `"1 0.5"`,
		"1\t0.5\nb\t0.5\n": `"b\t0.5"`,
	} {
		if _, err := digestAsRanks(t, &bench{}, map[string]string{"part-0": output}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", output, err, want)
		}
	}
}
