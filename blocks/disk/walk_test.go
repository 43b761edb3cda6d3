package disk

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGlob(t *testing.T) {
	t.Chdir(folderOf(t, files{"r1.txt": "", "r[1].txt": "", "a.txt": "", ".hidden.txt": "", "sub/deep/b.txt": ""}))
	for pattern, want := range map[string][]string{
		"r[1].txt":    {"r[1].txt"}, // a name that exists is no pattern
		"r[12].txt":   {"r1.txt"},
		"*.txt":       {"a.txt", "r1.txt", "r[1].txt"},
		".h*":         {".hidden.txt"},
		"{r1,a}.txt":  {"a.txt", "r1.txt"},
		"**/b.txt":    {filepath.FromSlash("sub/deep/b.txt")},
		"sub":         {"sub"},
		"missing":     nil,
		"*.csv":       nil,
		"malformed[*": nil,
	} {
		require.Equal(t, want, Glob(pattern), pattern)
	}
}
