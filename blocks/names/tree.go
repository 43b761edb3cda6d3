package names

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"path"
	"slices"
	"time"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
)

// Node is a file or a folder in the tree.
type Node struct {
	Path    string
	File    *File // nil for a folder
	Written time.Time
	Write   block.WriteID

	entry    Entry
	sequence uint64
	folder   folderID
	versions []block.WriteID // those not yet removed
}

func nodeOf(key []byte, v version) Node {
	node := Node{File: v.File, Written: time.Unix(v.Written, 0), entry: Entry{Kind: v.Kind}, sequence: v.Sequence}
	node.entry.Parent, node.entry.Name, node.Write = splitKey(key)
	if v.File == nil {
		node.folder = node.entry.folder(node.Write)
	} else if v.File.Written != 0 {
		node.Written = time.Unix(v.File.Written, 0)
	}
	if !v.Ghost {
		node.versions = []block.WriteID{node.Write}
	}
	return node
}

// Size returns a file's length, and 0 for a folder.
func (n Node) Size() int64 {
	if n.File == nil {
		return 0
	}
	return n.File.Manifest.Size()
}

// Output reports whether the node is a folder that was written as a whole.
func (n Node) Output() bool { return n.entry.Kind == outputKind }

// Snapshot is the tree at one moment, for one goroutine. Its paths must be clean.
type Snapshot struct{ tx *db.Tx }

// View lets fn read the tree, for as long as it likes. If the index cannot be read,
// fn sees too little, and View fails.
func (t *Tree) View(fn func(Snapshot) error) error {
	return t.settled(func(done func()) error {
		return t.db.View(func(tx *db.Tx) error {
			done()
			return fn(Snapshot{tx})
		})
	})
}

// Stat returns the node at a path.
func (s Snapshot) Stat(clean string) (Node, error) {
	node := Node{Path: Root}
	for _, name := range elements(clean) {
		next, found := s.child(node, name)
		if !found {
			return Node{}, errMissing(clean, node)
		}
		node = next
	}
	return node, nil
}

func errMissing(clean string, nearest Node) error {
	return fault.Errorf(fault.NotFound, "%s%s does not exist; see what does with 'shoal ls %s'", Scheme, clean, nearest.Path)
}

// Children yields what is in a folder, in name order. The losers of a conflict
// follow its winner.
func (s Snapshot) Children(folder Node) iter.Seq[Node] { return s.resolve(folder, folder.folder[:]) }

// Empty reports whether nothing is in a folder.
func (s Snapshot) Empty(folder Node) bool {
	for range s.Children(folder) {
		return false
	}
	return true
}

// Walk yields a node and everything below it, each folder before its contents. Below
// the node, it leaves out the names for which skip is true.
func (s Snapshot) Walk(top Node, skip func(name string) bool) iter.Seq[Node] {
	return func(yield func(Node) bool) { s.walk(top, skip, yield) }
}

func (s Snapshot) walk(node Node, skip func(string) bool, yield func(Node) bool) bool {
	if !yield(node) {
		return false
	}
	for child := range s.Children(node) {
		if (skip == nil || !skip(child.entry.Name)) && !s.walk(child, skip, yield) {
			return false
		}
	}
	return true
}

// Files is Walk without the folders.
func (s Snapshot) Files(top Node, skip func(name string) bool) iter.Seq[Node] {
	return func(yield func(Node) bool) {
		s.walk(top, skip, func(node Node) bool { return node.File == nil || yield(node) })
	}
}

func (s Snapshot) child(parent Node, name string) (Node, bool) {
	for _, stored := range slices.Compact([]string{name, withoutConflict(name)}) {
		for node := range s.resolve(parent, nameKey(parent.folder, stored)) {
			if path.Base(node.Path) == name {
				return node, true
			}
		}
	}
	return Node{}, false
}

// resolve yields the nodes that the versions under a prefix amount to.
func (s Snapshot) resolve(parent Node, prefix []byte) iter.Seq[Node] {
	return func(yield func(Node) bool) {
		if parent.File != nil {
			return
		}
		var rivals []Node // for one name
		for key, v := range versionTable.Scan(s.tx, prefix) {
			node := nodeOf(key, v)
			if len(rivals) > 0 && rivals[0].entry.Name != node.entry.Name {
				if !rank(parent, rivals, yield) {
					return
				}
				rivals = rivals[:0]
			}
			rivals = contend(rivals, node)
		}
		rank(parent, rivals, yield)
	}
}

// contend adds a node to those of the same name, merging versions of one folder.
func contend(rivals []Node, node Node) []Node {
	i := slices.IndexFunc(rivals, func(r Node) bool { return r.File == nil && node.File == nil && r.folder == node.folder })
	if i < 0 {
		return append(rivals, node)
	}
	if node.versions = append(node.versions, rivals[i].versions...); node.sequence > rivals[i].sequence {
		rivals[i] = node
	}
	rivals[i].versions = node.versions
	return rivals
}

// rank yields the nodes of one name, the winner first.
func rank(parent Node, rivals []Node, yield func(Node) bool) bool {
	slices.SortFunc(rivals, func(a, b Node) int {
		return cmp.Or(cmp.Compare(b.sequence, a.sequence), bytes.Compare(a.Write[:], b.Write[:]))
	})
	for i, node := range rivals {
		if node.Path = join(parent.Path, node.entry.Name); i > 0 {
			node.Path += fmt.Sprintf(".conflict-%x", node.Write[:4])
		}
		if !yield(node) {
			return false
		}
	}
	return true
}
