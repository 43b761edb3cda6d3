package names

import (
	"hash/maphash"
	"path"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/fault"
)

// MaxNames is the most names that one write may add.
const MaxNames = 4_000_000

// Fate says what becomes of a version that a write replaces or removes.
type Fate uint8

// The fates.
const (
	Refuse  Fate = iota // it stays, and the write fails
	ToTrash             // it can be restored for the trash period
	Purge               // its blocks are released at once
)

// Change is the names of one atomic write. It is drafted against the tree
// before any data moves, and may then be completed on another peer.
type Change struct {
	Write    block.WriteID
	Entries  []Entry
	Topics   Topics
	Sequence uint64 // 0 leaves it to the commit
}

// Draft builds a Change, refusing what would overwrite or does not fit the tree.
// All its paths must be clean. The caller must call Discard in the end.
type Draft struct {
	Change
	// Settle, if set, waits until the files added so far are filled in. It lets a
	// large draft move to the disk, and out of Change.
	Settle func()

	tree      *Tree
	folders   map[string]Node     // met or added
	added     map[uint64]struct{} // files, by a hash of their path; a false match only refuses the write
	displaced map[string]bool
	seed      maphash.Seed
	pages     [][]byte // cut from Entries, after the staged ones
	staged    uint32
}

// NewDraft starts a write.
func (t *Tree) NewDraft() *Draft {
	return &Draft{Change: Change{Write: block.NewWriteID()}, tree: t, folders: map[string]Node{Root: {Path: Root}}, added: map[uint64]struct{}{}, seed: maphash.MakeSeed(), displaced: map[string]bool{}}
}

// AddFolder makes a folder and its parents, where they are missing.
func (d *Draft) AddFolder(clean string) error {
	_, err := d.folder(clean)
	return err
}

// AddFile adds a file, which the caller may fill in until Settle or Records is
// called. It returns the file that it replaces, if any.
func (d *Draft) AddFile(clean string, file *File, fate Fate) (old Node, err error) {
	parent, old, found, err := d.lookUp(clean)
	switch {
	case err != nil:
	case found && old.File == nil:
		err = fault.Errorf(fault.Exists, "%s%s is a folder; choose another path", Scheme, clean)
	case found && old.Write == d.Write:
		err = fault.Errorf(fault.Exists, "two of the files would both be %s%s; give them separate targets", Scheme, clean)
	case found:
		err = d.Remove(old, fate)
	}
	if err == nil {
		_, err = d.add(parent, clean, fileKind, file)
	}
	return old, err
}

// AddOutput adds a folder that is written, and replaces what is there, as a whole.
func (d *Draft) AddOutput(clean string, fate Fate) error {
	if clean == Root {
		return fault.Errorf(fault.Invalid, "the output cannot be %s%s; name a new folder", Scheme, Root)
	}
	parent, old, found, err := d.lookUp(clean)
	if err == nil && found && old.Write == d.Write {
		err = fault.Errorf(fault.Exists, "two of the folders would both be %s%s; give them separate targets", Scheme, clean)
	} else if err == nil && found {
		err = d.tree.View(func(s Snapshot) error { return d.RemoveAll(s, old, fate) })
	}
	if err != nil {
		return err
	}
	_, err = d.add(parent, clean, outputKind, nil)
	return err
}

// Remove ends exactly the versions that the node has, so that whatever is written
// meanwhile survives. The node may be one in the trash.
func (d *Draft) Remove(node Node, fate Fate) error {
	r := &removal{Versions: node.versions}
	switch fate {
	case Refuse:
		return fault.Errorf(fault.Exists, "%s%s already exists; choose another path, or replace it with --force", Scheme, node.Path)
	case ToTrash:
		r.Path = node.Path
	case Purge:
	}
	return d.push(node.Path, Entry{Parent: node.entry.Parent, Name: node.entry.Name, Kind: removalKind, Removal: r})
}

// Displace sends a node and all below it to the trash, so that a file can take its path.
func (d *Draft) Displace(s Snapshot, top Node) error {
	d.displaced[top.Path] = true
	return d.RemoveAll(s, top, ToTrash)
}

// RemoveAll removes a node and all that is below it.
func (d *Draft) RemoveAll(s Snapshot, top Node, fate Fate) error {
	for node := range s.Walk(top, nil) {
		if err := d.Remove(node, fate); err != nil {
			return err
		}
	}
	return nil
}

func (d *Draft) folder(clean string) (Node, error) {
	if node, known := d.folders[clean]; known {
		return node, nil
	}
	parent, node, found, err := d.lookUp(clean)
	switch {
	case err != nil:
		return node, err
	case !found:
		return d.add(parent, clean, folderKind, nil)
	case node.File != nil:
		return node, fault.Errorf(fault.Exists, "%s%s is a file, so nothing can go in it; choose another path", Scheme, clean)
	}
	d.folders[clean] = node
	return node, nil
}

// lookUp makes the path's parents, and returns what is at the path.
func (d *Draft) lookUp(clean string) (parent, node Node, found bool, err error) {
	if parent, err = d.folder(path.Dir(clean)); err != nil {
		return parent, node, false, err
	}
	if node, found = d.folders[clean]; found {
		return parent, node, true, nil
	}
	name := path.Base(clean)
	if _, twice := d.added[maphash.String(d.seed, clean)]; twice {
		return parent, Node{Path: clean, File: new(File), Write: d.Write}, true, nil
	}
	if parent.Write != d.Write && !d.displaced[clean] { // a new folder is empty
		err = d.tree.View(func(s Snapshot) error {
			node, found = s.child(parent, name)
			return nil
		})
	}
	return parent, node, found, err
}

func (d *Draft) add(parent Node, clean string, k kind, file *File) (Node, error) {
	if len(d.added)+len(d.folders) > MaxNames {
		return Node{}, fault.Errorf(fault.Invalid, "one write may add up to %d names; store them in parts, as 'shoal sync' does", MaxNames)
	}
	entry := Entry{Parent: parent.folder, Name: path.Base(clean), Kind: k, File: file}
	node := Node{Path: clean, Write: d.Write}
	if file == nil {
		node.folder = entry.folder(d.Write)
		d.folders[clean] = node
	} else {
		d.added[maphash.String(d.seed, clean)] = struct{}{}
	}
	return node, d.push(clean, entry)
}

func (d *Draft) push(clean string, entry Entry) (err error) {
	if d.Topics.Add(Topic(clean)); path.Dir(clean) == Root {
		d.Topics.Add(Root)
	}
	if d.Settle != nil && len(d.Entries) >= entriesPerCut {
		d.Settle()
		if err = d.cut(); err == nil {
			err = d.stage()
		}
	}
	d.Entries = append(d.Entries, entry)
	return err
}
