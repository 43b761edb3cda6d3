package cache

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/internal/lineage"
)

func open(t *testing.T, dir, engine string, entries int64) *Cache {
	c, err := Open(Config{FS: vfs.Default, Dir: dir, Limit: entries * leastSize, Engine: engine})
	require.NoError(t, err)
	return c
}

func put(c *Cache, text string) (flush func(context.Context)) {
	return c.Put(lineage.KeyOf(text), int64(len(text)), func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}

// found returns those of the texts that can be read back.
func found(t *testing.T, c *Cache, texts string) string {
	var all []byte
	for text := range strings.SplitSeq(texts, "") {
		_ = c.Read(t.Context(), lineage.KeyOf(text), func(r io.Reader) error { // a miss adds nothing
			data, err := io.ReadAll(r)
			all = append(all, data...)
			return err
		})
	}
	return string(all)
}

func files(t *testing.T, dir string) int {
	names, err := vfs.Default.List(dir)
	require.NoError(t, err)
	return len(names)
}

func TestTheLongestUnusedResultsGoFirst(t *testing.T) {
	dir := t.TempDir()
	c := open(t, dir, "", 3)
	for _, text := range []string{"a", "b", "c"} {
		put(c, text)(t.Context())
	}
	require.True(t, c.Has(lineage.KeyOf("a")))
	put(c, "d")(t.Context())
	require.Equal(t, "acd", found(t, c, "abcd"))
	require.Equal(t, 3, files(t, dir))

	require.Equal(t, "acd", found(t, open(t, dir, "", 3), "abcd"))
	require.Empty(t, found(t, open(t, dir, "another build", 3), "abcd"))
	open(t, dir, "", 0)
	require.Zero(t, files(t, dir))
}

func TestAResultCanBeReadBeforeItIsFlushed(t *testing.T) {
	dir := t.TempDir()
	c := open(t, dir, "", 2)
	pushedOut, read, dropped := put(c, "a"), put(c, "b"), put(c, "c")
	require.Zero(t, files(t, dir))
	require.Equal(t, "b", found(t, c, "b"))
	ended, end := context.WithCancel(t.Context())
	end()
	pushedOut(t.Context())
	read(ended)
	dropped(ended)
	require.Equal(t, "b", found(t, c, "abc"))
	require.Equal(t, 1, files(t, dir))
}

func TestAResultThatFailsIsDropped(t *testing.T) {
	dir, broken := t.TempDir(), errors.New("broken")
	c := open(t, dir, "", 2)
	put(c, "a")(t.Context())
	require.ErrorIs(t, c.Read(t.Context(), lineage.KeyOf("a"), func(io.Reader) error { return broken }), broken)
	c.Put(lineage.KeyOf("b"), 1, func(io.Writer) error { return broken })(t.Context())
	require.False(t, c.Has(lineage.KeyOf("a")) || c.Has(lineage.KeyOf("b")))
	require.Zero(t, files(t, dir))
}
