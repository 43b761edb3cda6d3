package names

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/member"
)

var author = member.NewKey()

func newTree(t *testing.T, records ...ledger.Record) *Tree {
	t.Helper()
	l, err := ledger.Open(filepath.Join(t.TempDir(), "ledger"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, l.Close()) })
	tree, err := Open(l, func(peer.ID) error { return nil })
	require.NoError(t, err)
	require.NoError(t, l.Add(records...))
	return tree
}

// sized returns a file that is told from others by its size.
func sized(size int) *File { return &File{Manifest: split.Manifest{Blocks: []block.Ref{{Size: size}}}} }

// write commits what fill drafts, under a fixed ID, and returns its records.
func write(t *testing.T, tree *Tree, id byte, fill func(*Draft) error) []ledger.Record {
	t.Helper()
	draft := tree.NewDraft()
	draft.Write = block.WriteID{id}
	require.NoError(t, fill(draft))
	records, err := draft.Records(time.Time{})
	require.NoError(t, err)
	for i, r := range records {
		records[i] = r.Sign(author)
	}
	require.NoError(t, tree.ledger.Add(records...))
	return records
}

func file(path string, size int) func(*Draft) error {
	return func(d *Draft) error { return d.AddFile(path, sized(size), true) }
}

func output(sizes ...int) func(*Draft) error {
	return func(d *Draft) error {
		err := d.AddOutput("/out", true)
		for i, size := range sizes {
			d.AddToOutput(fmt.Sprint("part-", i), *sized(size))
		}
		return err
	}
}

func listing(t *testing.T, tree *Tree) (lines []string) {
	t.Helper()
	nodes, err := tree.Walk(Node{Path: Root}, nil)
	require.NoError(t, err)
	for _, node := range nodes {
		found, err := tree.Stat(node.Path)
		require.NoError(t, err)
		require.Equal(t, node, found)
		if node.File != nil {
			lines = append(lines, fmt.Sprint(node.Path, " ", node.Size()))
		}
	}
	return lines
}

func TestConcurrentWritesAllSurviveAndEveryPeerAgrees(t *testing.T) {
	for name, history := range map[string]struct {
		before, left, right func(*Draft) error
		want                []string
	}{
		"two files in a new folder": {file("/x", 1), file("/d/a", 2), file("/d/b", 3), []string{"/d/a 2", "/d/b 3", "/x 1"}},
		"one file replaced twice":   {file("/a", 1), file("/a", 2), file("/a", 3), []string{"/a 2", "/a.conflict-03000000 3"}},
		"a file and a folder":       {file("/x", 1), file("/a", 2), file("/a/b", 3), []string{"/a 2", "/a.conflict-03000000/b 3", "/x 1"}},
		"two outputs": {output(1, 1, 1), output(2), output(3, 3),
			[]string{"/out/part-0 2", "/out.conflict-03000000/part-0 3", "/out.conflict-03000000/part-1 3"}},
		"a file put in a folder that is replaced": {file("/out/old", 1), output(2), file("/out/new", 3),
			[]string{"/out/part-0 2", "/out.conflict-01000000/new 3"}},
	} {
		t.Run(name, func(t *testing.T) {
			before := write(t, newTree(t), 1, history.before)
			left, right := write(t, newTree(t, before...), 2, history.left), write(t, newTree(t, before...), 3, history.right)
			for _, order := range [][][]ledger.Record{{before, left, right}, {right, left, before}, {left, before, right}} {
				require.Equal(t, history.want, listing(t, newTree(t, slices.Concat(order...)...)))
			}
		})
	}
}

func TestAWriteThatSawAConflictWinsOverIt(t *testing.T) {
	tree := newTree(t, slices.Concat(write(t, newTree(t), 1, file("/a", 1)), write(t, newTree(t), 2, file("/a", 2)))...)
	write(t, tree, 9, file("/a", 9))
	require.Equal(t, []string{"/a 9", "/a.conflict-02000000 2"}, listing(t, tree))
}

func TestALargeWriteShowsOnlyWithItsLastPage(t *testing.T) {
	const files = 3000
	records := write(t, newTree(t), 1, func(d *Draft) (err error) {
		for i := 0; i < files && err == nil; i++ {
			err = d.AddFile(fmt.Sprintf("/big/%0100d", i), sized(1), false)
		}
		return err
	})
	require.Greater(t, len(records), 1)
	tree := newTree(t, records[1:]...)
	require.Empty(t, listing(t, tree))
	require.NoError(t, tree.ledger.Add(records[0]))
	require.Len(t, listing(t, tree), files)
}

func TestADraftRefusesToOverwrite(t *testing.T) {
	tree := newTree(t)
	write(t, tree, 1, file("/d/a", 1))
	d := tree.NewDraft()
	require.NoError(t, d.AddFile("/d/b", sized(1), false))
	for want, err := range map[string]error{
		"/d/a already exists": d.AddFile("/d/a", sized(1), false),
		"/d already exists":   d.AddOutput("/d", false),
		"/d is a folder":      d.AddFile("/d", sized(1), true),
		"/d/a is a file":      d.AddFolder("/d/a/sub"),
		"would both be":       d.AddFile("/d/b", sized(1), true),
	} {
		require.ErrorContains(t, err, want)
		require.True(t, fault.Is(err, fault.Exists))
	}
}

func TestPathsAreCleanedOrRefused(t *testing.T) {
	for given, want := range map[string]string{"shoal:/a//b/": "/a/b", "/../../a": "/a", "shoal:///": "/", "/r[1] x%20": "/r[1] x%20"} {
		got, err := Clean(given)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	for _, bad := range []string{"", "a/b", "shoal:", "/caf\xe9", "/a\x00", "/" + strings.Repeat("x", 256), strings.Repeat("/x", 3000)} {
		_, err := Clean(bad)
		require.True(t, fault.Is(err, fault.Invalid), "%q", bad)
	}
}

func TestARecordCannotNameItsWayOut(t *testing.T) {
	for _, name := range []string{"..", "a/b", ""} {
		change := Change{Entries: []Entry{{Name: name, Kind: folderKind}}}
		records, err := change.Records(time.Time{})
		require.NoError(t, err)
		require.ErrorContains(t, newTree(t).ledger.Add(records[0].Sign(author)), "malformed")
	}
}
