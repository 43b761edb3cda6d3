package names

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/wire"
)

func FuzzANameRecordIsRefusedOrLeavesASoundTree(f *testing.F) {
	folder := Entry{Name: "logs", Kind: folderKind}
	for _, entries := range [][]Entry{
		{folder, {Parent: folder.folder(block.WriteID{}), Name: "new", Kind: fileKind, File: sized(3)}},
		{{Name: "logs", Kind: removalKind, Removal: &removal{Versions: []block.WriteID{{1}}, Path: "/logs"}}},
		{{Name: "out", Kind: outputKind}, {Name: "..", Kind: fileKind}},
	} {
		f.Add(wire.Encode(entries), byte(3), uint32(0), uint32(1))
	}
	f.Fuzz(func(t *testing.T, entries []byte, id byte, number, count uint32) {
		tree := newTree(t)
		write(t, tree, 1, file("/logs/old", 1))
		write(t, tree, 2, output(2))
		body := wire.Encode(page{Write: block.WriteID{id}, Number: number, Count: count, Sequence: 9, Entries: entries})
		if tree.ledger.Add(ledger.Record{Kind: ledger.Names, Body: body}.Sign(author)) != nil {
			return
		}
		require.NoError(t, tree.CatchUp())
		live, _ := contents(t, tree)
		for _, node := range live {
			clean, err := Clean(node.Path)
			require.NoError(t, err)
			require.Equal(t, clean, node.Path)
		}
	})
}
