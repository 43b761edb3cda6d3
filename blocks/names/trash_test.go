package names

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/member"
)

const forever = time.Duration(1 << 62)

func remove(path string, fate Fate) func(*Draft) error {
	return func(d *Draft) error {
		return d.tree.View(func(s Snapshot) error {
			node, err := s.Stat(path)
			if err != nil {
				return err
			}
			return d.RemoveAll(s, node, fate)
		})
	}
}

func contents(t *testing.T, tree testTree) (live []Node, trash []Trashed) {
	t.Helper()
	require.NoError(t, tree.View(func(s Snapshot) error {
		live, trash = slices.Collect(s.Walk(Node{Path: Root}, nil))[1:], slices.Collect(s.Trash(Root))
		return nil
	}))
	return live, trash
}

func trashListing(t *testing.T, tree testTree, path string) (lines []string) {
	t.Helper()
	require.NoError(t, tree.View(func(s Snapshot) error {
		for item := range s.Trash(path) {
			lines = append(lines, fmt.Sprint(item.Path, " ", item.Size()))
		}
		return nil
	}))
	return lines
}

func release(t *testing.T, tree testTree, period time.Duration) (freed []member.Position) {
	t.Helper()
	for {
		due, err := tree.Due(period)
		require.NoError(t, err)
		more, err := tree.Release(period, func(_ *db.Tx, blocks []member.Position) { freed = append(freed, blocks...) })
		require.NoError(t, err)
		if require.Equal(t, due, more); !more {
			return freed
		}
	}
}

// mostSizes is few enough that files share blocks.
const mostSizes = 12

// wantedSizes tells the files whose blocks are wanted.
func wantedSizes(t *testing.T, tree testTree) (sizes []int) {
	t.Helper()
	require.NoError(t, tree.View(func(s Snapshot) error {
		for size := 1; size <= mostSizes; size++ {
			if len(Wanted(s.tx, blockOf(size).Position())) > 0 {
				sizes = append(sizes, size)
			}
		}
		return nil
	}))
	return sizes
}

func sizesOf(nodes []Node) (sizes []int) {
	for _, node := range nodes {
		if node.File != nil {
			sizes = append(sizes, int(node.Size()))
		}
	}
	slices.Sort(sizes)
	return slices.Compact(sizes)
}

// randomHistory returns the records of writers that now and then hear of each other.
func randomHistory(t *testing.T, random *rand.Rand) (records []ledger.Record) {
	writers := []testTree{newTree(t), newTree(t), newTree(t)}
	paths := []string{"/a", "/a/x", "/a/y", "/b", "/b/c/x", "/out", "/out/part-0", "/out/x"}
	for id := range byte(40) {
		tree := writers[random.IntN(len(writers))]
		for _, r := range records {
			if random.IntN(3) == 0 {
				require.NoError(t, tree.ledger.Add(r))
			}
		}
		live, trash := contents(t, tree)
		fate, size := []Fate{ToTrash, ToTrash, Purge}[random.IntN(3)], 1+random.IntN(mostSizes)
		fill := func(d *Draft) error { return addFile(d, paths[random.IntN(len(paths))], size, fate) }
		switch choice := random.IntN(8); {
		case choice < 2 && len(live) > 0:
			fill = remove(live[random.IntN(len(live))].Path, fate)
		case choice == 2 && len(trash) > 0:
			fill = func(d *Draft) error { return d.Remove(trash[random.IntN(len(trash))].Node, Purge) }
		case choice == 3:
			fill = output(size)
		}
		draft := tree.NewDraft()
		draft.Write = [16]byte{(id + 1) * 37}
		if err := fill(draft); !fault.Is(err, fault.Exists) { // a file may be in a folder's way
			require.NoError(t, err)
			written := signed(t, draft)
			require.NoError(t, tree.ledger.Add(written...))
			records = append(records, written...)
		}
	}
	return records
}

func TestAnyOrderOfArrivalGivesTheSameTreeTrashAndWantedBlocks(t *testing.T) {
	for seed := range uint64(25) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			records := randomHistory(t, random)
			live, trash := contents(t, newTree(t, records...))
			kept := slices.Clone(live)
			for _, item := range trash {
				kept = append(kept, item.Node)
			}
			for range 3 {
				tree := newTree(t, records...)
				release(t, tree, forever) // which frees only what was purged
				gotLive, gotTrash := contents(t, tree)
				require.Equal(t, live, gotLive)
				require.Equal(t, trash, gotTrash)
				require.Equal(t, sizesOf(kept), wantedSizes(t, tree))

				random.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
				hasty := newTree(t)
				for _, r := range records {
					require.NoError(t, hasty.ledger.Add(r))
					release(t, hasty, []time.Duration{0, forever, forever}[random.IntN(3)])
				}
				for _, emptied := range []testTree{tree, hasty} {
					release(t, emptied, 0)
					gotLive, gotTrash = contents(t, emptied)
					require.Equal(t, live, gotLive)
					require.Empty(t, gotTrash)
					require.Equal(t, sizesOf(live), wantedSizes(t, emptied))
				}
			}
		})
	}
}

func TestARemovalSparesWhatItHadNotSeen(t *testing.T) {
	before := slices.Concat(write(t, newTree(t), 1, file("/d/a", 1)), write(t, newTree(t), 2, file("/d2", 2)))
	removal, unseen := write(t, newTree(t, before...), 3, remove("/d", ToTrash)), write(t, newTree(t, before...), 4, file("/d/b", 4))
	tree := newTree(t, slices.Concat(before, removal, unseen)...)
	write(t, tree, 5, remove("/d2", ToTrash))
	require.Equal(t, []string{"/d/b 4"}, listing(t, tree))
	require.Equal(t, []string{"/d 0", "/d/a 1"}, trashListing(t, tree, "/d"))
}

func TestTheTrashPeriodRunsFromWhenAPeerHearsOfARemoval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tree := newTree(t)
		first, purged := write(t, tree, 1, file("/a", 1)), write(t, tree, 2, file("/b", 2))
		late := newTree(t, slices.Concat(first, purged)...)
		time.Sleep(2 * time.Hour)
		news := slices.Concat(write(t, tree, 3, file("/a", 3)), write(t, tree, 4, remove("/b", Purge)))
		require.Equal(t, []member.Position{blockOf(2).Position()}, release(t, tree, time.Hour))

		time.Sleep(time.Hour - time.Second)
		require.Empty(t, release(t, tree, time.Hour))
		require.Equal(t, []string{"/a 1"}, trashListing(t, tree, Root))
		require.Equal(t, []int{1, 3}, wantedSizes(t, tree))

		time.Sleep(time.Second)
		require.Equal(t, []member.Position{blockOf(1).Position()}, release(t, tree, time.Hour))
		require.Empty(t, trashListing(t, tree, Root))
		require.Equal(t, []int{3}, wantedSizes(t, tree))

		require.NoError(t, late.ledger.Add(news...))
		release(t, late, time.Hour)
		require.Equal(t, []string{"/a 1"}, trashListing(t, late, Root))
	})
}
