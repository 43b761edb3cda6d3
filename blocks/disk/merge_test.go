package disk

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// files maps paths, with slashes, to contents.
type files map[string]string

func folderOf(t *testing.T, contents files) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range contents {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
	}
	return dir
}

func filesIn(t *testing.T, dir string) files {
	t.Helper()
	found := files{}
	require.NoError(t, Walk(dir, nil, func(local, relative string, info fs.FileInfo) error {
		if info.IsDir() {
			return nil
		}
		text, err := os.ReadFile(local)
		found[relative] = string(text)
		return err
	}))
	return found
}

func TestMergeAddsAndReplaces(t *testing.T) {
	t.Parallel()
	to := folderOf(t, files{"a": "old", "both/kept": "old"})
	require.NoError(t, os.Chmod(filepath.Join(to, "a"), 0o600))
	before, err := os.Stat(filepath.Join(to, "a"))
	require.NoError(t, err)

	require.NoError(t, Merge(folderOf(t, files{"a": "new", "both/added": "new", "fresh/b": "new"}), to))
	require.Equal(t, files{"a": "new", "both/kept": "old", "both/added": "new", "fresh/b": "new"}, filesIn(t, to))
	after, err := os.Stat(filepath.Join(to, "a"))
	require.NoError(t, err)
	require.Equal(t, before.Mode(), after.Mode())
}

func TestMergeMovesNothingIfAFileAndAFolderClash(t *testing.T) {
	t.Parallel()
	for arriving, present := range map[string]string{"z": "z/inner", "z/inner": "z"} {
		old := files{"a": "old", present: "old"}
		to := folderOf(t, old)
		require.ErrorContains(t, Merge(folderOf(t, files{"a": "new", arriving: "new"}), to), "is a folder")
		require.Equal(t, old, filesIn(t, to))
	}
}

func TestMergeFollowsNoLink(t *testing.T) {
	t.Parallel()
	for arriving, linked := range map[string]string{"link/f": ".", "link": "f"} {
		to, outside := t.TempDir(), folderOf(t, files{"f": "old"})
		if err := os.Symlink(filepath.Join(outside, linked), filepath.Join(to, "link")); err != nil {
			t.Skip(err)
		}
		require.ErrorContains(t, Merge(folderOf(t, files{"a": "new", arriving: "new"}), to), "is not written through")
		require.Equal(t, files{"f": "old"}, filesIn(t, outside))
		require.NoFileExists(t, filepath.Join(to, "a"))
	}
}

func TestMergeMovesNothingIfAFolderIsReadOnly(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" || os.Getuid() == 0 {
		t.Skip("modes do not bind here")
	}
	old := files{"a": "old", "z/b": "old"}
	to := folderOf(t, old)
	locked := filepath.Join(to, "z")
	require.NoError(t, os.Chmod(locked, 0o500))
	t.Cleanup(func() { require.NoError(t, os.Chmod(locked, 0o700)) })
	require.EqualError(t, Merge(folderOf(t, files{"a": "new", "z/b": "new"}), to), "cannot write to "+locked+": permission denied; choose another place")
	require.Equal(t, old, filesIn(t, to))
}
