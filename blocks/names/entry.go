package names

import (
	"crypto/sha256"
	"slices"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/blocks/split"
)

// folderID names a folder apart from its path. The root's is zero.
type folderID [16]byte

type kind uint8

const (
	fileKind kind = iota + 1
	// Folders made at one path by different writes are one folder.
	folderKind
	// A job's output is a folder of its own, so it wins or loses as a whole.
	outputKind
	// A removal ends the versions that it names.
	removalKind
)

// File is a stored file.
type File struct {
	_         struct{} `cbor:",toarray"`
	Manifest  split.Manifest
	Policy    place.Policy
	BlockSize int
	// Written is in Unix seconds, and 0 if that is when its name was written.
	Written int64
}

// Entry is one name's part in a write.
type Entry struct {
	_       struct{} `cbor:",toarray"`
	Parent  folderID
	Name    string
	Kind    kind
	File    *File
	Removal *removal
}

type removal struct {
	_        struct{} `cbor:",toarray"`
	Versions []block.WriteID
	// Path is where they can be restored. Without one, they skip the trash.
	Path string
}

func (e Entry) valid() bool {
	if !storable(e.Name) || (e.File != nil) != (e.Kind == fileKind) || (e.Removal != nil) != (e.Kind == removalKind) {
		return false
	}
	switch e.Kind {
	case fileKind:
		return e.File.Manifest.Valid() && e.File.Policy.Valid() && e.File.BlockSize >= 0 && e.File.BlockSize <= split.DefaultBlockSize
	case removalKind:
		return e.Removal.Path == "" || e.Removal.Path[0] == '/' && !slices.ContainsFunc(elements(e.Removal.Path), func(name string) bool { return !validName(name) })
	default:
		return e.Kind == folderKind || e.Kind == outputKind
	}
}

// folder derives the ID of the folder that the entry makes. Being a hash of its
// parent's, it cannot form a cycle.
func (e Entry) folder(write block.WriteID) folderID {
	if e.Kind != outputKind {
		write = block.WriteID{}
	}
	hash := sha256.Sum256(slices.Concat(e.Parent[:], write[:], []byte(e.Name)))
	return folderID(hash[:])
}

func nameKey(parent folderID, name string) []byte {
	key := make([]byte, 0, len(parent)+len(name)+1+len(block.WriteID{}))
	return append(append(append(key, parent[:]...), name...), 0)
}

func (e Entry) key(write block.WriteID) []byte { return append(nameKey(e.Parent, e.Name), write[:]...) }

// version is what the index keeps of an entry. The rest is in its key.
type version struct {
	_        struct{} `cbor:",toarray"`
	Kind     kind
	File     *File
	Sequence uint64
	Written  int64 // Unix seconds, only ever shown
	Ghost    bool  // see folderState
}

// splitKey undoes Entry.key.
func splitKey(key []byte) (parent folderID, name string, write block.WriteID) {
	end := len(key) - len(write)
	return folderID(key), string(key[len(parent) : end-1]), block.WriteID(key[end:])
}
