package api

import (
	"cmp"
	"encoding/hex"
	"net/http"
	"time"

	"github.com/shoalmr/shoal/blocks/names"
)

// Entry is a file or a folder.
type Entry struct {
	Path    string    `json:"path"`
	Size    int64     `json:"size"`
	Dir     bool      `json:"dir"`
	Written time.Time `json:"written"` // by the writer's clock
	Version string    `json:"version"` // a file's ETag
}

// Stat is an entry and where its blocks are.
type Stat struct {
	Entry
	Copies int     `json:"copies"` // wanted
	Blocks []Block `json:"blocks"`
}

// Block is one block of a file.
type Block struct {
	CID   string   `json:"cid"`
	Size  int      `json:"size"`
	Peers []string `json:"peers"` // live peers that really hold it
}

// Depth says how much of a folder to list. A file always lists as itself.
type Depth string

// The depths.
const (
	Self      Depth = "self"
	Children  Depth = "children"
	Recursive Depth = "recursive"
	Data      Depth = "data" // the files that a job would read
)

func entryOf(node names.Node) Entry {
	return Entry{Path: node.Path, Size: node.Size(), Dir: node.File == nil, Written: node.Written, Version: hex.EncodeToString(node.Write[:])}
}

func pathOf(r *http.Request) (string, error) { return names.Clean("/" + r.PathValue("path")) }

func (s server) warnIfCutOff(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if s.peers.CutOff() {
			w.Header().Set(WarningHeader, "most other peers are out of reach, so newer files may be unknown here; see 'shoal peers'")
		}
		handler(w, r)
	}
}

func (s server) find(r *http.Request) (*names.Tree, names.Node, error) {
	path, err := pathOf(r)
	if err != nil {
		return nil, names.Node{}, err
	}
	tree, err := s.files.Tree(r.Context(), path)
	if err != nil {
		return nil, names.Node{}, err
	}
	node, err := tree.Stat(path)
	return tree, node, err
}

func (s server) list(r *http.Request) ([]Entry, error) {
	tree, node, err := s.find(r)
	if err != nil {
		return nil, err
	}
	nodes := []names.Node{node}
	switch depth := cmp.Or(Depth(r.URL.Query().Get("depth")), Children); {
	case node.File != nil || depth == Self:
	case depth == Recursive:
		nodes, err = tree.Walk(node, nil)
	case depth == Data:
		nodes, err = tree.DataFiles(node.Path)
	default:
		nodes, err = tree.List(node)
	}
	entries := make([]Entry, len(nodes))
	for i, node := range nodes {
		entries[i] = entryOf(node)
	}
	return entries, err
}

func (s server) stat(r *http.Request) (Stat, error) {
	_, node, err := s.find(r)
	stat := Stat{Entry: entryOf(node), Blocks: []Block{}}
	if err != nil || node.File == nil {
		return stat, err
	}
	refs := node.File.Manifest.Blocks
	stat.Copies = node.File.Copies
	holders, err := s.files.Locate(r.Context(), refs, stat.Copies)
	for i, ref := range refs {
		peers := make([]string, len(holders[i]))
		for j, id := range holders[i] {
			peers[j] = id.String()
		}
		stat.Blocks = append(stat.Blocks, Block{CID: ref.ID.String(), Size: ref.Size, Peers: peers})
	}
	return stat, err
}
