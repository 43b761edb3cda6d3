package api

import (
	"cmp"
	"encoding/hex"
	"iter"
	"net/http"
	"path"
	"time"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/fault"
)

// Entry is a file or a folder.
type Entry struct {
	Path      string    `json:"path"`
	Size      int64     `json:"size"`
	Dir       bool      `json:"dir"`
	Written   time.Time `json:"written"` // by the writer's clock
	Version   string    `json:"version"` // a file's ETag
	Copies    int       `json:"copies"`  // wanted
	Zone      string    `json:"zone"`    // that they are pinned to, if any
	BlockSize int       `json:"block_size"`
}

// Stat is an entry and where its blocks are.
type Stat struct {
	Entry
	Blocks []Block `json:"blocks"`
}

// Block is one block of a file.
type Block struct {
	CID   string   `json:"cid"`
	Size  int      `json:"size"`
	Peers []string `json:"peers"` // live peers that really hold it; null in a manifest
}

// Trashed is a version in the trash.
type Trashed struct {
	Entry
	Removed time.Time `json:"removed"`
}

// Use is the files at and below a path.
type Use struct {
	Path  string `json:"path"`
	Size  int64  `json:"size"`
	Files int    `json:"files"`
}

// Depth says how much of a folder to list. A file always lists as itself.
type Depth string

// The depths.
const (
	Self      Depth = "self"
	Children  Depth = "children"
	Recursive Depth = "recursive" // all that is below it
	Whole     Depth = "whole"     // itself too
	Data      Depth = "data"      // the files that a job would read
)

func (d Depth) of(tree names.Snapshot, top names.Node) (iter.Seq[names.Node], error) {
	switch {
	case d == Data:
		return tree.Files(top, names.Hidden), nil
	case d == Whole || top.File != nil:
		return tree.Walk(top, nil), nil
	case d == Self:
		return tree.Walk(top, func(string) bool { return true }), nil
	case d == Children:
		return tree.Children(top), nil
	case d == Recursive:
		return func(yield func(names.Node) bool) {
			tree.Walk(top, nil)(func(node names.Node) bool { return node.Path == top.Path || yield(node) })
		}, nil
	}
	return nil, fault.Errorf(fault.Invalid, "depth must be self, children, recursive, whole or data")
}

func entryOf(node names.Node) Entry {
	entry := Entry{Path: node.Path, Size: node.Size(), Dir: node.File == nil, Written: node.Written, Version: hex.EncodeToString(node.Write[:])}
	if file := node.File; file != nil {
		entry.Copies, entry.Zone, entry.BlockSize = file.Policy.Copies, file.Policy.Zone, file.BlockSize
	}
	return entry
}

func manifestOf(node names.Node) Stat {
	stat := Stat{Entry: entryOf(node), Blocks: []Block{}}
	if file := node.File; file != nil {
		for _, ref := range file.Manifest.Blocks {
			stat.Blocks = append(stat.Blocks, Block{CID: ref.ID.String(), Size: ref.Size})
		}
	}
	return stat
}

// selectionOf returns the path in the address, and those in its "and" parameters.
func selectionOf(r *http.Request) blocks.Selection {
	return blocks.Selection{Paths: append([]string{"/" + r.PathValue("path")}, r.URL.Query()["and"]...), Glob: flag(r, "glob")}
}

func (s server) warnIfCutOff(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if s.peers.CutOff() {
			w.Header().Set(WarningHeader, "most other peers are out of reach, so newer files may be unknown here; see 'shoal peers'")
		}
		handler(w, r)
	}
}

// find returns the one node that the address names.
func (s server) find(r *http.Request) (found names.Node, err error) {
	err = s.files.Select(r.Context(), blocks.Selection{Paths: selectionOf(r).Paths[:1]}, func(_ names.Snapshot, node names.Node) error {
		found = node
		return nil
	})
	return found, err
}

// each calls fn for the selected nodes, to the depth that the request asks for.
func (s server) each(r *http.Request, usually Depth, fn func(node, top names.Node) error) error {
	depth := cmp.Or(Depth(r.URL.Query().Get("depth")), usually)
	return s.files.Select(r.Context(), selectionOf(r), func(tree names.Snapshot, top names.Node) error {
		nodes, err := depth.of(tree, top)
		if err != nil {
			return err
		}
		for node := range nodes {
			if err := fn(node, top); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s server) list(r *http.Request, emit func(Entry) error) error {
	return s.each(r, Children, func(node, _ names.Node) error { return emit(entryOf(node)) })
}

func (s server) manifests(r *http.Request, emit func(Stat) error) error {
	return s.each(r, Children, func(node, _ names.Node) error { return emit(manifestOf(node)) })
}

func (s server) stat(r *http.Request) (Stat, error) {
	node, err := s.find(r)
	stat := manifestOf(node)
	if err != nil || node.File == nil {
		return stat, err
	}
	holders, err := s.files.Locate(r.Context(), blocks.AppendFile(nil, node.File))
	for i, ids := range holders {
		stat.Blocks[i].Peers = make([]string, len(ids))
		for j, id := range ids {
			stat.Blocks[i].Peers[j] = id.String()
		}
	}
	return stat, err
}

func (s server) trash(r *http.Request, emit func(Trashed) error) error {
	return s.files.Trash(r.Context(), selectionOf(r), func(item names.Trashed) error {
		return emit(Trashed{entryOf(item.Node), item.Removed})
	})
}

// use gives each folder after those in it, as du does.
func (s server) use(r *http.Request, emit func(Use) error) error {
	summary := flag(r, "summary")
	return s.files.Select(r.Context(), selectionOf(r), func(tree names.Snapshot, top names.Node) (err error) {
		open := []Use{{Path: top.Path}}
		leave := func() {
			last := open[len(open)-1]
			open = open[:len(open)-1]
			open[len(open)-1].Size += last.Size
			if open[len(open)-1].Files += last.Files; !summary && err == nil {
				err = emit(last)
			}
		}
		for node := range tree.Walk(top, nil) {
			for len(open) > 1 && open[len(open)-1].Path != path.Dir(node.Path) {
				leave()
			}
			if here := &open[len(open)-1]; node.File != nil {
				here.Size, here.Files = here.Size+node.Size(), here.Files+1
			} else if node.Path != top.Path {
				open = append(open, Use{Path: node.Path})
			}
		}
		for len(open) > 1 {
			leave()
		}
		return cmp.Or(err, emit(open[0]))
	})
}

func (s server) check(r *http.Request) (blocks.Health, error) {
	return s.files.Check(r.Context(), selectionOf(r), flag(r, "verify"))
}
