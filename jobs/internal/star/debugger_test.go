package star

import (
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
)

// TestDebugger plays the sessions in testdata. Rewrite them with -rewrite.
func TestDebugger(t *testing.T) {
	var source string
	datadriven.RunTest(t, "testdata/debugger.txt", func(t *testing.T, d *datadriven.TestData) string {
		if d.Cmd == "script" {
			source = d.Input
			return ""
		}
		c, err := newCase(t, source, "a B\nb\nc a\n")
		require.NoError(t, err)
		var screen strings.Builder
		if err := Debug(t.Context(), c, Console{Commands: strings.NewReader(strings.ReplaceAll(d.Input, "(enter)", "")), Screen: &screen, Results: &screen, Echo: true}); err != nil {
			screen.WriteString("error: " + err.Error() + "\n")
		}
		return strings.ReplaceAll(screen.String(), " \n", "\n")
	})
}
