package shelf

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyASoundFileIsFound(t *testing.T) {
	s := Shelf(filepath.Join(t.TempDir(), "new"))
	hash, path, err := s.Add(strings.NewReader("code"))
	require.NoError(t, err)
	at, found := s.Find(hash)
	require.True(t, found)
	require.Equal(t, path, at)
	_, found = s.Find("../new/" + hash)
	require.False(t, found)
	require.NoError(t, os.WriteFile(path, []byte("cod"), 0o600))
	_, found = s.Find(hash)
	require.False(t, found)
}

func TestWhatIsOldGoesWithItsCompanions(t *testing.T) {
	dir, old := t.TempDir(), time.Now().Add(-keepFor-time.Hour)
	for _, name := range []string{"old", "old.compiled", "used", "used.compiled"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		require.NoError(t, os.Chtimes(filepath.Join(dir, name), old, old))
	}
	require.True(t, Touch(filepath.Join(dir, "used")))
	Shelf(dir).Trim()
	left, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	require.Equal(t, []string{filepath.Join(dir, "used"), filepath.Join(dir, "used.compiled")}, left)
}
