package api

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/names"
)

// TopRecord marks, in an archive, what was asked for and not merely below it.
const TopRecord = "SHOAL.top"

// filesPerRead is how many files share a reader, which fetches ahead across them.
const filesPerRead = 1024

// getTree sends files and folders as they are at one moment, as a tar archive whose
// names are their paths, after a dot.
func (s server) getTree(w http.ResponseWriter, r *http.Request) {
	out := newStream(w, "application/x-tar")
	a := archiver{ctx: r.Context(), files: s.files, tar: tar.NewWriter(out), buffer: make([]byte, 2*block.FrameSize)}
	err := s.each(r, Whole, func(node, top names.Node) error { return a.add(archived{node, node.Path == top.Path}) })
	if err == nil {
		err = a.flush()
	}
	if err == nil {
		err = a.tar.Close()
	}
	out.end(err)
}

type archived struct {
	names.Node
	top bool
}

type archiver struct {
	ctx    context.Context
	files  *blocks.Service
	tar    *tar.Writer
	buffer []byte
	nodes  []archived
	blocks []blocks.Placed
}

func (a *archiver) add(node archived) error {
	if a.nodes = append(a.nodes, node); node.File != nil {
		a.blocks = blocks.AppendFile(a.blocks, node.File)
	}
	if max(len(a.nodes), len(a.blocks)) < filesPerRead {
		return nil
	}
	return a.flush()
}

func (a *archiver) flush() error {
	content := a.files.Read(a.ctx, a.blocks, 0)
	defer func() { _, a.nodes, a.blocks = content.Close(), a.nodes[:0], a.blocks[:0] }()
	for _, node := range a.nodes {
		header := tar.Header{Typeflag: tar.TypeReg, Name: "." + node.Path, Size: node.Size(), Mode: 0o644, ModTime: node.Written}
		if node.File == nil {
			header.Typeflag, header.Mode = tar.TypeDir, 0o755
		}
		if node.top {
			header.PAXRecords = map[string]string{TopRecord: "true"}
		}
		err := a.tar.WriteHeader(&header)
		if err == nil {
			_, err = io.CopyBuffer(a.tar, io.LimitReader(content, header.Size), a.buffer)
		}
		if err != nil {
			return fmt.Errorf("cannot read %s%s: %w", names.Scheme, node.Path, err)
		}
	}
	return nil
}
