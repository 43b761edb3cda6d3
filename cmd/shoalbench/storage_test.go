package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestSameFiles(t *testing.T) {
	source := writeTree(t, map[string]string{"a": "1\n2\n", "b": ""})
	for name, files := range map[string]map[string]string{
		"same":      {"a": "1\n2\n", "b": ""},
		"reordered": {"a": "2\n1\n", "b": ""},
		"moved":     {"a": "1\n", "b": "2\n"},
		"renamed":   {"a": "1\n2\n", "c": ""},
		"lacking":   {"a": "1\n2\n"},
		"extra":     {"a": "1\n2\n", "b": "", ".c": ""},
	} {
		if err := sameFiles(t.Context(), source, writeTree(t, files)); (err == nil) != (name == "same") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestArchiveHoldsTheTreesDistinctFiles(t *testing.T) {
	few, dir := tree{"/few", 3, 4, tinyFileSize}, t.TempDir()
	var archived bytes.Buffer
	if err := errors.Join(few.write(dir), few.archive(&archived)); err != nil {
		t.Fatal(err)
	}
	seen := map[string]bool{}
	for archive := tar.NewReader(&archived); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		got, readErr := io.ReadAll(archive)
		want, err := os.ReadFile(filepath.Join(dir, strings.TrimPrefix(header.Name, few.root)))
		if err := errors.Join(readErr, err); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s differs from the local file: %v", header.Name, err)
		}
		seen[string(got)] = true
	}
	if len(seen) != 12 {
		t.Errorf("got %d distinct files, want 12", len(seen))
	}
}

func TestAppendOnePercent(t *testing.T) {
	text := strings.Repeat("fish\n", 10_000)
	path := filepath.Join(writeTree(t, map[string]string{"log": text}), "log")
	if err := appendOnePercent(path); err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(path); err != nil || len(got) != 50_500 || !bytes.HasPrefix(got, []byte(text)) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestReportsMustHaveTheirFields(t *testing.T) {
	var run trial
	err := run.noteSent(firstSync, `{"files":1,"sent_bytes":25,"sent_blocks":2}`, 1000)
	if want := "first, sent bytes 25 B; first, share of the file sent 2.50%; first, sent blocks 2"; err != nil || run.String() != want {
		t.Errorf("got %q, %v; want %q", run, err, want)
	}
	for printed, want := range map[string]bool{
		`{"under_replicated":0,"missing":0}`: true,
		`{"under_replicated":1,"missing":0}`: false,
		`{"under_replicated":0,"missing":1}`: false,
	} {
		if got, err := fullyCopied(printed); err != nil || got != want {
			t.Errorf("%s: got %v, %v", printed, got, err)
		}
	}
	for _, printed := range []string{"", "{}", `{"sent_bytes":0,"missing":0}`} {
		if _, err := fullyCopied(printed); err == nil || run.noteSent(firstSync, printed, 1) == nil {
			t.Errorf("%q passed for a report", printed)
		}
	}
}

func TestLoopbackBytes(t *testing.T) {
	dir := writeTree(t, map[string]string{"dev": " face |bytes packets\n  eth0: 7 1\n    lo:12345678901 29 0\n"})
	if got, err := loopbackBytes(filepath.Join(dir, "dev")); err != nil || got != 12345678901 {
		t.Errorf("got %d, %v", got, err)
	}
	if _, err := loopbackBytes(filepath.Join(dir, "absent")); err == nil {
		t.Error("no counter passed for no traffic")
	}
}

func TestGaugeVerdicts(t *testing.T) {
	amount, saved := &gauge{"amount", inNumbers}, &gauge{"saved", inPercentSaved}
	ours := &result{trials: []trial{
		{readings: []reading{{putTime, 3}, {barePutTime, 2}, {amount, 0}, {saved, 99}}},
		{readings: []reading{{putTime, 9}, {barePutTime, 1}, {amount, 1}, {saved, 95}}},
		{readings: []reading{{putTime, 1}, {barePutTime, 5}, {amount, 0}, {saved, 100}}},
	}}
	for i, tt := range []struct {
		goal target
		want verdict
	}{
		{putTime, ""},
		{within{putTime, 1.5, barePutTime, 0}, met},
		{within{putTime, 1.4, barePutTime, 0}, missed},
		{within{putTime, 1, barePutTime, time.Second}, met},
		{under{putTime, 3.1}, met},
		{under{putTime, 3}, missed},
		{under{amount, 1}, missed},
		{none{amount}, missed},
		{atLeast{saved, 95}, met},
		{atLeast{saved, 96}, missed},
	} {
		if got := tt.goal.judge(ours, nil); got.verdict != tt.want {
			t.Errorf("target %d: got %+v, want %q", i, got, tt.want)
		}
		if got := tt.goal.judge(&result{err: errors.New("broken")}, nil); got.shoal != "" || got.verdict != "" {
			t.Errorf("target %d judged a failure: %+v", i, got)
		}
	}
}
