package simnet_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var sabotage = flag.Bool("sabotage", false, "break the code on purpose, and check that the random test notices")

// TestTheRandomTestNoticesBrokenCode builds it with one fault at a time, laid over
// the source.
func TestTheRandomTestNoticesBrokenCode(t *testing.T) {
	if !*sabotage {
		t.Skip("it takes minutes; run it with -sabotage")
	}
	for name, fault := range map[string]struct{ file, sound, broken, symptom string }{
		"packs are not synced": {"blocks/store/pack.go", "p.file.Sync(), ", "", "cannot read|belongs on|safe without"},
		"names are not synced": {"dht/db/db.go", "LogData(nil, pebble.Sync)", "LogData(nil, pebble.NoSync)", "is lost|is back|cannot read"},
		"a block goes with the first file that used it": {
			"blocks/names/uses.go", "all[i].Count += change; all[i].Count <= 0", "all[i].Count += change; change < 0", "cannot read",
		},
		"a removal that arrives first is forgotten": {"blocks/names/trash.go", "\treturn found\n", "\treturn false\n", ", but |is back"},
		"a conflict's loser is hidden":              {"blocks/names/tree.go", "range rivals {", "range rivals[:min(len(rivals), 1)] {", "is lost"},
		"nothing is repaired":                       {"blocks/repair.go", "s.hand(ctx, repairs,", "s.hand(ctx, nil,", "belongs on"},
		"dead writes keep their holds":              {"blocks/collect.go", "return !going", "return false", "still has"},
	} {
		t.Run(name, func(t *testing.T) {
			original, err := filepath.Abs(filepath.Join("..", fault.file))
			require.NoError(t, err)
			source, err := os.ReadFile(original)
			require.NoError(t, err)
			require.Equal(t, 1, strings.Count(string(source), fault.sound))
			broken, overlay := filepath.Join(t.TempDir(), "broken.go"), filepath.Join(t.TempDir(), "overlay.json")
			replace, err := json.Marshal(map[string]map[string]string{"Replace": {original: broken}})
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(overlay, replace, 0o600))
			require.NoError(t, os.WriteFile(broken, []byte(strings.Replace(string(source), fault.sound, fault.broken, 1)), 0o600))

			output, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-run", "TestRandomHistories", ".", "-seeds", "100").CombinedOutput()
			require.Error(t, err, "100 seeds passed")
			output = regexp.MustCompile(`(?m)^.*: \d\d:\d\d\.\d+ .*\n`).ReplaceAll(output, nil) // the history's own lines
			verdict := regexp.MustCompile(`(?s)FAIL: TestRandomHistories/(seed_\d+).*\n([^\n]*(` + fault.symptom + `)[^\n]*)`).FindSubmatch(output)
			require.NotNil(t, verdict, "it failed in another way: %s", output[max(len(output)-2000, 0):])
			t.Logf("%s: %s", verdict[1], strings.TrimSpace(string(verdict[2])))
		})
	}
}
