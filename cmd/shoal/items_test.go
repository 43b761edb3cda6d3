package main

import (
	"archive/tar"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func listedFile(t *testing.T) item {
	t.Helper()
	local := filepath.Join(t.TempDir(), "log")
	require.NoError(t, os.WriteFile(local, []byte("first\n"), 0o666))
	items, err := appendItems(nil, local, "/log", nil)
	require.NoError(t, err)
	return items[0]
}

func TestAFileThatVanishesOnceListedIsAnError(t *testing.T) {
	t.Parallel()
	it := listedFile(t)
	require.NoError(t, os.Remove(it.local))
	require.ErrorContains(t, newSender(counter{}).send(tar.NewWriter(io.Discard), it), "log has vanished")
}

func TestAFileThatShrinksOnceOpenIsAnError(t *testing.T) {
	t.Parallel()
	it := listedFile(t)
	require.ErrorContains(t, it.read(func(_ *os.File, content *io.SectionReader) error {
		require.NoError(t, os.Truncate(it.local, 2))
		return newSender(counter{}).sendFile(tar.NewWriter(io.Discard), it, content, nil)
	}), "log shrank")
}

func TestAGrowingFileIsTakenAtItsSizeWhenOpened(t *testing.T) {
	t.Parallel()
	it := listedFile(t)
	require.NoError(t, it.read(func(_ *os.File, content *io.SectionReader) error {
		require.NoError(t, os.WriteFile(it.local, []byte("first\nsecond\n"), 0o666))
		text, err := io.ReadAll(content)
		require.Equal(t, "first\n", string(text))
		return err
	}))
}
