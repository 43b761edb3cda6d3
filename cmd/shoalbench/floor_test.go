package main

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestFloorGetsWhatItPut(t *testing.T) {
	random := make([]byte, blockSize+frameSize+7)
	if _, err := io.ReadFull(seededBytes("test"), random); err != nil {
		t.Fatal(err)
	}
	text := bytes.Repeat([]byte("one fish, two fish\n"), blockSize/10)
	for name, tt := range map[string]struct {
		data    []byte
		blocks  int
		shrinks bool
	}{
		"empty":       {nil, 0, false},
		"one byte":    {text[:1], 1, false},
		"whole block": {random[:blockSize], 1, false},
		"random":      {random, 2, false},
		"text":        {text, 2, true},
		"mixed":       {append(text[:frameSize+1:frameSize+1], random...), 2, true},
	} {
		t.Run(name, func(t *testing.T) {
			source := filepath.Join(writeTree(t, map[string]string{"in": string(tt.data)}), "in")
			store, fetched := bareStore{t.TempDir(), int64(len(tt.data))}, source+".out"
			if err := store.put(t.Context(), source); err != nil {
				t.Fatal(err)
			}
			if got := len(namesIn(store.dir, "*")); got != storedCopies*tt.blocks {
				t.Errorf("stored %d files for %d blocks", got, tt.blocks)
			}
			if stored, err := totalSize(store.dir); err != nil || (stored < storedCopies*store.size) != tt.shrinks {
				t.Errorf("stored %d bytes for %d: %v", stored, store.size, err)
			}
			if err := store.get(t.Context(), fetched); err != nil {
				t.Fatal(err)
			}
			if got, err := os.ReadFile(fetched); err != nil || !bytes.Equal(got, tt.data) {
				t.Errorf("got other bytes: %v", err)
			}
		})
	}
}
