package names

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/wire"
)

// Node is a file or a folder in the tree.
type Node struct {
	Path    string
	File    *File // nil for a folder
	Written time.Time
	Write   block.WriteID

	entry    Entry
	folder   folderID
	versions []block.WriteID // those not yet removed
}

// Size returns a file's length, and 0 for a folder.
func (n Node) Size() int64 {
	if n.File == nil {
		return 0
	}
	return n.File.Manifest.Size()
}

// Stat returns the node at a clean path.
func (t *Tree) Stat(clean string) (node Node, err error) {
	err = t.ledger.View(func(tx *bbolt.Tx) error {
		node = Node{Path: Root}
		for _, name := range elements(clean) {
			next, found, err := child(tx, node, name)
			if err != nil {
				return err
			} else if !found {
				return fault.Errorf(fault.NotFound, "%s%s does not exist; see what does with 'shoal ls %s'", Scheme, clean, node.Path)
			}
			node = next
		}
		return nil
	})
	return node, err
}

// List returns what is in a folder, in name order.
func (t *Tree) List(folder Node) (nodes []Node, err error) {
	err = t.ledger.View(func(tx *bbolt.Tx) error {
		nodes, err = children(tx, folder)
		return err
	})
	return nodes, err
}

// Walk returns everything below a folder as it is at one moment, each folder
// before its contents. It leaves out the names for which skip is true.
func (t *Tree) Walk(folder Node, skip func(name string) bool) (nodes []Node, err error) {
	var walk func(*bbolt.Tx, Node) error
	walk = func(tx *bbolt.Tx, folder Node) error {
		found, err := children(tx, folder)
		for _, node := range found {
			if err == nil && (skip == nil || !skip(path.Base(node.Path))) {
				nodes = append(nodes, node)
				err = walk(tx, node)
			}
		}
		return err
	}
	err = t.ledger.View(func(tx *bbolt.Tx) error { return walk(tx, folder) })
	return nodes, err
}

// DataFiles returns the file at a clean path, or the files below the folder
// there, in name order and without the hidden ones.
func (t *Tree) DataFiles(clean string) ([]Node, error) {
	node, err := t.Stat(clean)
	if err != nil || node.File != nil {
		return []Node{node}, err
	}
	nodes, err := t.Walk(node, Hidden)
	return slices.DeleteFunc(nodes, func(n Node) bool { return n.File == nil }), err
}

func child(tx *bbolt.Tx, parent Node, name string) (Node, bool, error) {
	if parent.File != nil {
		return Node{}, false, nil
	}
	for _, stored := range slices.Compact([]string{name, withoutConflict(name)}) {
		nodes, err := resolve(tx, parent, nameKey(parent.folder, stored))
		if err != nil {
			return Node{}, false, err
		}
		if i := slices.IndexFunc(nodes, func(n Node) bool { return path.Base(n.Path) == name }); i >= 0 {
			return nodes[i], true, nil
		}
	}
	return Node{}, false, nil
}

func children(tx *bbolt.Tx, folder Node) ([]Node, error) {
	if folder.File != nil {
		return nil, nil
	}
	nodes, err := resolve(tx, folder, folder.folder[:])
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.Path, b.Path) })
	return nodes, err
}

// resolve returns the nodes that the versions under a prefix amount to.
func resolve(tx *bbolt.Tx, parent Node, prefix []byte) ([]Node, error) {
	var nodes []Node
	first := 0 // of the nodes with the current name
	for key, data := range db.Scan(tx.Bucket(versionsBucket), prefix) {
		v, err := wire.Decode[version](data)
		if err != nil {
			return nil, fmt.Errorf("the index of names under %s: %w", parent.Path, err)
		}
		if len(nodes) > 0 && nodes[len(nodes)-1].entry.Name != v.Entry.Name {
			first = len(nodes)
		}
		node := Node{Path: path.Join(parent.Path, v.Entry.Name), File: v.Entry.File, Written: time.Unix(v.Written, 0), Write: v.Write, entry: v.Entry}
		if node.File == nil {
			node.folder = v.Entry.folder(v.Write)
		}
		if !db.HasPrefix(tx.Bucket(removedBucket), key) {
			node.versions = []block.WriteID{v.Write}
		} else if inside, err := children(tx, node); err != nil {
			return nil, err
		} else if len(inside) == 0 {
			continue // a removed folder shows only while something lives in it
		}
		nodes = append(nodes[:first], contend(nodes[first:], node)...)
	}
	for i := 1; i < len(nodes); i++ {
		if nodes[i].entry.Name == nodes[i-1].entry.Name {
			nodes[i].Path += fmt.Sprintf(".conflict-%x", nodes[i].Write[:4])
		}
	}
	return nodes, nil
}

// contend adds a node to those of the same name, keeping the winner first.
func contend(rivals []Node, node Node) []Node {
	same := slices.IndexFunc(rivals, func(r Node) bool { return r.File == nil && node.File == nil && r.folder == node.folder })
	if same >= 0 {
		rivals[same].versions = append(rivals[same].versions, node.versions...)
		rivals[same].entry.Generation = max(rivals[same].entry.Generation, node.entry.Generation)
	} else {
		rivals = append(rivals, node)
	}
	slices.SortFunc(rivals, func(a, b Node) int {
		return cmp.Or(cmp.Compare(b.entry.Generation, a.entry.Generation), bytes.Compare(a.Write[:], b.Write[:]))
	})
	return rivals
}
