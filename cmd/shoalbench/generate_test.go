package main

import (
	"strings"
	"testing"
)

// Published figures stay comparable only while the records stay the same.
func TestRecordsArePinned(t *testing.T) {
	var records strings.Builder
	if err := writeRecords(&records, 50_000); err != nil {
		t.Fatal(err)
	}
	want := digest{content{50_000, 0x30c6ee0d5a495368}, true}
	if got := digestOf(t, records.String(), 1<<16); got != want || records.Len() != 50_000*recordSize {
		t.Errorf("got %v in %d bytes, want %v", got, records.Len(), want)
	}
}

func TestJoinSourcesStopsAtAWholeLine(t *testing.T) {
	dir := writeTree(t, map[string]string{"a.c": "one\n", "b.txt": "skipped\n", "c.rst": "two\nthree\n", "d.h": "four\n"})
	for limit, want := range map[int]string{100: "one\ntwo\nthree\nfour\n", 14: "one\ntwo\nthree\n", 13: "one\ntwo\n"} {
		var got strings.Builder
		if err := joinSources(&got, dir, limit); err != nil || got.String() != want {
			t.Errorf("limit %d: got %q, %v; want %q", limit, got.String(), err, want)
		}
	}
}
