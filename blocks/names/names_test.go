package names

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/member"
)

var author = member.NewKey()

// testTree is a tree and the ledger that feeds it.
type testTree struct {
	*Tree
	ledger *ledger.Ledger
}

func newTree(t *testing.T, records ...ledger.Record) testTree {
	t.Helper()
	index, err := db.Open(db.Config{FS: vfs.NewMem(), Dir: "index", Reserve: 1 << 10, Log: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, index.Close()) })
	l := ledger.New(index)
	tree, err := Open(l, func(peer.ID) error { return nil })
	require.NoError(t, err)
	for _, r := range records { // one by one, as writes that wait together are applied in the order of their IDs
		require.NoError(t, l.Add(r))
		require.NoError(t, tree.CatchUp())
	}
	return testTree{tree, l}
}

// sized returns a file that is told from others by its size.
func sized(size int) *File {
	return &File{Manifest: split.Manifest{Blocks: []block.Ref{{ID: blockOf(size), Size: size}}}, Policy: place.Policy{Copies: 1}}
}

func blockOf(size int) block.ID { return block.RefOf(fmt.Append(nil, size)).ID }

func signed(t *testing.T, draft *Draft) (records []ledger.Record) {
	t.Helper()
	require.NoError(t, draft.Records(time.Time{}, func(r ledger.Record) error {
		records = append(records, r.Sign(author))
		return nil
	}))
	return records
}

// write commits what fill drafts, under a fixed ID, and returns its records.
func write(t *testing.T, tree testTree, id byte, fill func(*Draft) error) []ledger.Record {
	t.Helper()
	draft := tree.NewDraft()
	draft.Write = block.WriteID{id}
	defer draft.Discard()
	require.NoError(t, fill(draft))
	records := signed(t, draft)
	require.NoError(t, tree.ledger.Add(records...))
	return records
}

func addFile(d *Draft, path string, size int, fate Fate) error {
	_, err := d.AddFile(path, sized(size), fate)
	return err
}

func file(path string, size int) func(*Draft) error {
	return func(d *Draft) error { return addFile(d, path, size, ToTrash) }
}

func output(sizes ...int) func(*Draft) error {
	return func(d *Draft) error {
		err := d.AddOutput("/out", ToTrash)
		for i, size := range sizes {
			err = errors.Join(err, addFile(d, fmt.Sprint("/out/part-", i), size, Refuse))
		}
		return err
	}
}

func listing(t *testing.T, tree testTree) (lines []string) {
	t.Helper()
	require.NoError(t, tree.View(func(s Snapshot) error {
		for node := range s.Walk(Node{Path: Root}, nil) {
			found, err := s.Stat(node.Path)
			require.NoError(t, err)
			require.Equal(t, node, found)
			if node.File != nil {
				lines = append(lines, fmt.Sprint(node.Path, " ", node.Size()))
			}
		}
		return nil
	}))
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
			[]string{"/out/part-0 2", "/out.conflict-00000000/new 3"}},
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
			err = addFile(d, fmt.Sprintf("/big/%0100d", i), 1, Refuse)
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
	require.NoError(t, addFile(d, "/d/b", 1, Refuse))
	for want, err := range map[string]error{
		"/d/a already exists": addFile(d, "/d/a", 1, Refuse),
		"/d already exists":   d.AddOutput("/d", Refuse),
		"/d is a folder":      addFile(d, "/d", 1, ToTrash),
		"/d/a is a file":      d.AddFolder("/d/a/sub"),
		"would both be":       addFile(d, "/d/b", 1, ToTrash),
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
		tree := newTree(t)
		records := signed(t, &Draft{Change: Change{Entries: []Entry{{Name: name, Kind: folderKind}}}, tree: tree.Tree})
		require.ErrorContains(t, tree.ledger.Add(records...), "malformed")
	}
}

func TestAHugeDraftMovesToTheDiskAndComesBackWhole(t *testing.T) {
	const files = 10 * entriesPerCut
	tree := newTree(t)
	staged := func() (pages int) {
		require.NoError(t, tree.db.View(func(tx *db.Tx) error {
			pages = len(slices.Collect(stagedTable.Keys(tx, nil)))
			return nil
		}))
		return pages
	}
	name := func(i int) string { return fmt.Sprintf("/big/%0100d", i) }
	var unfilled []func()
	d := tree.NewDraft()
	d.Settle = func() {
		for _, fill := range unfilled {
			fill()
		}
		unfilled = nil
	}
	want := make([]string, files)
	for i := range files {
		f := new(File)
		_, err := d.AddFile(name(i), f, Refuse)
		require.NoError(t, err)
		unfilled, want[i] = append(unfilled, func() { *f = *sized(1 + i%7) }), fmt.Sprint(name(i), " ", 1+i%7)
	}
	require.GreaterOrEqual(t, staged(), pagesInMemory)
	require.LessOrEqual(t, len(d.Entries), entriesPerCut)
	require.ErrorContains(t, addFile(d, name(0), 1, ToTrash), "would both be")

	d.Settle()
	records := signed(t, d)
	require.Greater(t, len(records), staged())
	d.Discard()
	require.Zero(t, staged())
	require.NoError(t, tree.ledger.Add(records...))
	live, _ := contents(t, tree)
	require.Len(t, live, files+1)
	for i, node := range live[1:] {
		require.Equal(t, want[i], fmt.Sprint(node.Path, " ", node.Size()))
	}
}
