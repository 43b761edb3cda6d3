package names

import (
	"crypto/sha256"
	"path"
	"slices"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/wire"
)

// An output's write is named as its change was, but for a hash of its files at these
// bytes. They overlap those that tell the losers of a conflict apart.
const contentFrom, contentTo = 2, 8

func outputWrite(change block.WriteID, content []byte) block.WriteID {
	copy(change[contentFrom:contentTo], content)
	return change.Tried()
}

// Complete fills the output folder of a change that was drafted elsewhere, with
// AddOutput as its last step. A name may be a path within it. The same files make the same write on every peer.
func (t *Tree) Complete(c Change, name func(int) string, files []File) *Draft {
	paths := make([]string, len(files))
	for i := range paths {
		paths[i] = name(i)
	}
	hash := sha256.Sum256(append(wire.Encode(paths), wire.Encode(files)...))
	c.Write, c.Entries = outputWrite(c.Write, hash[:]), slices.Clone(c.Entries)
	folder := c.Entries[len(c.Entries)-1].folder(c.Write)
	folders := map[string]folderID{".": folder}
	var within func(name string) folderID
	within = func(name string) folderID {
		if _, made := folders[name]; !made {
			entry := Entry{Parent: within(path.Dir(name)), Name: path.Base(name), Kind: folderKind}
			folders[name], c.Entries = entry.folder(c.Write), append(c.Entries, entry)
		}
		return folders[name]
	}
	for i := range files {
		parent := within(path.Dir(paths[i]))
		c.Entries = append(c.Entries, Entry{Parent: parent, Name: path.Base(paths[i]), Kind: fileKind, File: &files[i]})
	}
	return &Draft{Change: c, tree: t}
}

// Completed reports whether any completion of a change has reached this peer.
func (t *Tree) Completed(change block.WriteID) (completed bool, err error) {
	err = t.View(func(s Snapshot) error {
		for key, write := range writeTable.Scan(s.tx, change[:contentFrom]) {
			completed = completed || block.WriteID(key) == outputWrite(change, key[contentFrom:]) && write.Applied == write.Count
		}
		return nil
	})
	return completed, err
}

// NextSequence returns a sequence above that of every write that the snapshot has.
func (s Snapshot) NextSequence() uint64 {
	highest, _ := sequenceTable.Get(s.tx, nil)
	return highest + 1
}
