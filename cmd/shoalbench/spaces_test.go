package main

import (
	"slices"
	"strings"
	"testing"
)

func spaced(t *testing.T, text string, limit int64) string {
	t.Helper()
	var copied strings.Builder
	if err := copySpaced(&copied, strings.NewReader(text), limit); err != nil {
		t.Fatal(err)
	}
	return copied.String()
}

func TestSpacedTextHasTheSameWordsForAll(t *testing.T) {
	// "à" and "…" hold the bytes of spaces, which alone are not UTF-8.
	const text = "a\u00a0b\u3000\u2003c\u0085d\r\n\tvoilà… \xa0x\x85\v\f\u200b\n\u2028end"
	got := spaced(t, text, 1000)
	rivalsWords := strings.FieldsFunc(got, func(r rune) bool { return strings.ContainsRune(" \t\n\v\f\r", r) })
	if want := strings.Fields(text); !slices.Equal(rivalsWords, want) || !slices.Equal(strings.Fields(got), want) || len(got) != len(text) {
		t.Errorf("got %q, want as many bytes and the words %q", got, want)
	}
}

func TestSpacedTextStopsAtAWholeLine(t *testing.T) {
	for limit, want := range map[int64]string{3: "", 7: "one\n", 8: "one\ntwo\n", 9: "one\ntwo\n3"} {
		if got := spaced(t, "one\ntwo\n3", limit); got != want {
			t.Errorf("limit %d: got %q, want %q", limit, got, want)
		}
	}
}
