package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func digestOf(t *testing.T, text string, chunkSize int) digest {
	t.Helper()
	var d digester
	for chunk := range slices.Chunk([]byte(text), chunkSize) {
		if _, err := d.Write(chunk); err != nil {
			t.Fatal(err)
		}
	}
	d.endFile()
	return d.digest
}

func writeTree(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestDigest(t *testing.T) {
	reference := digestOf(t, "ant\nbee\nbee\ncat\n", 100)
	if reference.lines != 4 {
		t.Fatalf("counted %d lines, want 4", reference.lines)
	}
	for _, tt := range []struct {
		text           string
		same, unsorted bool
	}{
		{"ant\nbee\nbee\ncat\n", true, false},
		{"ant\r\nbee\nbee\ncat", true, false},
		{"bee\nant\nbee\ncat\n", true, true},
		{"ant\nbee\ncat\nbee", true, true},
		{"ant\nbee\ncat\n", false, false},
		{"ant\nant\nbee\ncat\n", false, false},
		{"\nant\nbee\nbee\ncat\n", false, false},
		{"", false, false},
	} {
		for _, chunkSize := range []int{1, 3, 100} {
			got := digestOf(t, tt.text, chunkSize)
			if same := got.content == reference.content; same != tt.same || got.unsorted != tt.unsorted {
				t.Errorf("%q in chunks of %d: same %v, unsorted %v; want %v, %v", tt.text, chunkSize, same, got.unsorted, tt.same, tt.unsorted)
			}
		}
	}
}

func TestDigestFilesReadsDataFilesInNameOrder(t *testing.T) {
	dir := writeTree(t, map[string]string{"part-1": "a\n", "part-0": "b\nc", "_SUCCESS": "x\n", ".part-0.crc": "y\n"})
	for path, text := range map[string]string{dir: "b\nc\na\n", filepath.Join(dir, "_SUCCESS"): "x\n"} {
		got, err := digestFiles(t.Context(), path)
		if want := digestOf(t, text, 100); err != nil || got != want {
			t.Errorf("%s: got %v, %v; want %v", path, got, err, want)
		}
	}
	if _, err := digestFiles(t.Context(), filepath.Join(dir, "absent")); err == nil {
		t.Error("a missing output passed for an empty one")
	}
}
