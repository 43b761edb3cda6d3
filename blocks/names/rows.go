package names

import (
	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/db"
)

var folderTable = db.Table[folderState]("nf") // by folder ID

// folderState lets a removed folder show for as long as a concurrent write has left
// something in it. It does so as a ghost: a row that is there just while it has others
// below it, so that reading never meets what was removed.
type folderState struct {
	_    struct{} `cbor:",toarray"`
	Rows int      // directly in it
	// Ghost is the key of its ghost, once a version of it has been removed.
	Ghost   []byte
	Kind    kind
	Written int64
}

func (f folderState) ghost() version { return version{Kind: f.Kind, Written: f.Written, Ghost: true} }

func addRow(tx *db.Tx, key []byte, v version) {
	versionTable.Put(tx, key, v)
	countRows(tx, folderID(key), +1)
}

func deleteRow(tx *db.Tx, key []byte) {
	versionTable.Delete(tx, key)
	countRows(tx, folderID(key), -1)
}

func countRows(tx *db.Tx, id folderID, change int) {
	f, _ := folderTable.Get(tx, id[:])
	f.Rows += change
	switch folderTable.Put(tx, id[:], f); {
	case f.Ghost == nil:
	case f.Rows == 0:
		deleteRow(tx, f.Ghost)
	case f.Rows == change:
		addRow(tx, f.Ghost, f.ghost())
	}
}

// haunt notes that a version, if it is a folder's, has been removed.
func haunt(tx *db.Tx, key []byte, v version) {
	if v.Kind == fileKind {
		return
	}
	node := nodeOf(key, v)
	if v.Kind == folderKind { // all its versions share one ghost
		key = node.entry.key(block.WriteID{})
	}
	f, _ := folderTable.Get(tx, node.folder[:])
	first := f.Ghost == nil
	f.Ghost, f.Kind, f.Written = key, v.Kind, max(f.Written, v.Written)
	switch folderTable.Put(tx, node.folder[:], f); {
	case f.Rows == 0:
	case first:
		addRow(tx, key, f.ghost())
	default:
		versionTable.Put(tx, key, f.ghost())
	}
}
