package names

import (
	"crypto/sha256"
	"slices"

	"github.com/shoalmr/shoal/blocks/block"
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
	_        struct{} `cbor:",toarray"`
	Manifest split.Manifest
	Copies   int    // how many are wanted
	Number   uint32 // with the write's ID, the hold on its blocks
}

// Entry is one name's part in a write.
type Entry struct {
	_      struct{} `cbor:",toarray"`
	Parent folderID
	Name   string
	Kind   kind
	// Generation is above that of every version of the name that the writer saw.
	Generation uint64
	File       *File
	Removes    []block.WriteID
}

func (e Entry) valid() bool {
	if e.Kind == fileKind {
		return validName(e.Name) && e.File != nil && e.File.Manifest.Valid()
	}
	return validName(e.Name) && e.File == nil && e.Kind >= folderKind && e.Kind <= removalKind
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
	return slices.Concat(parent[:], []byte(name), []byte{0})
}

func (e Entry) key(write block.WriteID) []byte { return append(nameKey(e.Parent, e.Name), write[:]...) }

// version is an entry as the index keeps it.
type version struct {
	_       struct{} `cbor:",toarray"`
	Entry   Entry
	Write   block.WriteID
	Written int64 // Unix seconds, only ever shown
}
