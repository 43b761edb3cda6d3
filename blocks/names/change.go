package names

import (
	"path"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
	"github.com/shoalmr/shoal/dht/wire"
)

// pageBytes is where a write's entries are cut into another record.
const pageBytes = 256 << 10

// Change is the names of one atomic write. It is drafted against the tree
// before any data moves, and may then be completed on another peer.
type Change struct {
	Write   block.WriteID
	Entries []Entry
	Topics  []string
	Output  folderID // made by Draft.AddOutput
}

// AddToOutput puts a file in the change's output folder.
func (c *Change) AddToOutput(name string, file File) {
	c.Entries = append(c.Entries, Entry{Parent: c.Output, Name: name, Kind: fileKind, File: &file})
}

// Blocks returns the blocks of the files that the change adds.
func (c *Change) Blocks() (blocks []block.Ref) {
	for _, entry := range c.Entries {
		if entry.File != nil {
			blocks = append(blocks, entry.File.Manifest.Blocks...)
		}
	}
	return blocks
}

// Records returns the change as unsigned ledger records.
func (c *Change) Records(now time.Time) ([]ledger.Record, error) {
	sortEntries(c.Entries)
	var pages []page
	size := 0
	for _, entry := range c.Entries {
		entrySize := len(wire.Encode(entry))
		if entrySize > ledger.MaxBody-pageBytes {
			return nil, fault.Errorf(fault.Invalid, "%s has too many blocks for one file; store it in parts", entry.Name)
		}
		if size += entrySize; len(pages) == 0 || size > pageBytes {
			pages, size = append(pages, page{Write: c.Write, Number: uint32(len(pages)), Written: now.Unix()}), entrySize
		}
		last := &pages[len(pages)-1]
		last.Entries = append(last.Entries, entry)
	}
	records := make([]ledger.Record, len(pages))
	for i, p := range pages {
		p.Count = uint32(len(pages))
		records[i] = ledger.Record{Kind: ledger.Names, Body: wire.Encode(p)}
	}
	return records, nil
}

// Draft builds a Change, refusing what would overwrite or does not fit the tree.
// All its paths must be clean.
type Draft struct {
	Change
	tree  *Tree
	nodes map[string]Node // folders met, and everything added
}

// NewDraft starts a write.
func (t *Tree) NewDraft() *Draft {
	return &Draft{Change: Change{Write: block.NewWriteID()}, tree: t, nodes: map[string]Node{Root: {Path: Root}}}
}

// AddFolder makes a folder and its parents, where they are missing.
func (d *Draft) AddFolder(clean string) error {
	_, err := d.folder(clean)
	return err
}

// AddFile adds a file, which the caller may fill in until it calls Records.
func (d *Draft) AddFile(clean string, file *File, replace bool) error {
	parent, old, found, err := d.lookUp(clean)
	switch {
	case err != nil:
		return err
	case found && old.File == nil:
		return fault.Errorf(fault.Exists, "%s%s is a folder; choose another path", Scheme, clean)
	case found && old.Write == d.Write:
		return fault.Errorf(fault.Exists, "two of the files would both be %s%s; store them separately", Scheme, clean)
	case found:
		if err := d.replace(old, replace); err != nil {
			return err
		}
	}
	_, err = d.add(parent, clean, fileKind, file)
	return err
}

// AddOutput adds the folder for a job's output.
func (d *Draft) AddOutput(clean string, replace bool) error {
	if clean == Root {
		return fault.Errorf(fault.Invalid, "the output cannot be %s%s; name a new folder", Scheme, Root)
	}
	parent, old, found, err := d.lookUp(clean)
	if err == nil && found {
		err = d.replace(old, replace)
	}
	if err != nil {
		return err
	}
	node, err := d.add(parent, clean, outputKind, nil)
	d.Output = node.folder
	return err
}

func (d *Draft) folder(clean string) (Node, error) {
	parent, node, found, err := d.lookUp(clean)
	switch {
	case err != nil:
		return node, err
	case !found:
		return d.add(parent, clean, folderKind, nil)
	case node.File != nil:
		return node, fault.Errorf(fault.Exists, "%s%s is a file, so nothing can go in it; choose another path", Scheme, clean)
	}
	d.nodes[clean] = node
	return node, nil
}

// lookUp makes the path's parents, and returns what is at the path.
func (d *Draft) lookUp(clean string) (parent, node Node, found bool, err error) {
	if node, found = d.nodes[clean]; found {
		return d.nodes[path.Dir(clean)], node, true, nil
	}
	if parent, err = d.folder(path.Dir(clean)); err != nil {
		return parent, node, false, err
	}
	err = d.tree.ledger.View(func(tx *bbolt.Tx) error {
		node, found, err = child(tx, parent, path.Base(clean))
		return err
	})
	return parent, node, found, err
}

// replace removes exactly the versions that are visible now, so that whatever
// is written meanwhile survives.
func (d *Draft) replace(old Node, allowed bool) error {
	if !allowed {
		return fault.Errorf(fault.Exists, "%s%s already exists; choose another path, or replace it with --force", Scheme, old.Path)
	}
	inside, err := d.tree.Walk(old, nil)
	for _, node := range append(inside, old) {
		d.Entries = append(d.Entries, Entry{Parent: node.entry.Parent, Name: node.entry.Name, Kind: removalKind, Removes: node.versions})
	}
	return err
}

func (d *Draft) add(parent Node, clean string, k kind, file *File) (Node, error) {
	entry := Entry{Parent: parent.folder, Name: path.Base(clean), Kind: k, File: file}
	err := d.tree.ledger.View(func(tx *bbolt.Tx) error {
		for _, data := range db.Scan(tx.Bucket(versionsBucket), nameKey(entry.Parent, entry.Name)) {
			v, err := wire.Decode[version](data)
			if err != nil {
				return err
			}
			entry.Generation = max(entry.Generation, v.Entry.Generation+1)
		}
		return nil
	})
	d.Entries = append(d.Entries, entry)
	d.addTopic(Topic(clean))
	if parent.Path == Root {
		d.addTopic(Root)
	}
	d.nodes[clean] = Node{Path: clean, File: file, Write: d.Write, entry: entry, folder: entry.folder(d.Write)}
	return d.nodes[clean], err
}

func (d *Draft) addTopic(topic string) {
	if i, found := slices.BinarySearch(d.Topics, topic); !found {
		d.Topics = slices.Insert(d.Topics, i, topic)
	}
}
