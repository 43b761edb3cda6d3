package plan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseFormat(t *testing.T) {
	for text, want := range map[string]Format{
		"": {}, "JSONL": {Kind: JSONL}, "file": {Kind: File}, "fixed:100": {Kind: Fixed, Size: 100},
		"tsv": {Kind: CSV, Delimiter: '\t'}, "csv:raw:pipe:noheader": {Kind: CSV, Delimiter: '|', NoHeader: true, Raw: true},
	} {
		got, err := ParseFormat(text)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	for _, text := range []string{"xml", "lines:2", "csv:colon", "fixed", "fixed:0", "fixed:-1", "fixed:999999999"} {
		_, err := ParseFormat(text)
		require.Error(t, err, text)
	}
}

func TestNamesStayWithinTheOutput(t *testing.T) {
	require.NoError(t, CheckName("naïve/a b.png"))
	for _, name := range []string{"", ".", "..", "../a", "/a", "a/", "a//b", `a\b`, "a\x00", "\xff", "_success", "_SUCCESS/a", strings.Repeat("a", 256)} {
		require.Error(t, CheckName(name), name)
	}
}
