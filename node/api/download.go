package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/fault"
)

func (s server) getFile(w http.ResponseWriter, r *http.Request) {
	node, err := s.find(r)
	if err == nil && node.File == nil {
		err = fault.Errorf(fault.Invalid, "%s%s is a folder", names.Scheme, node.Path)
	}
	if err != nil {
		writeError(w, err)
		return
	}
	w.Header().Set("ETag", `"`+entryOf(node).Version+`"`)
	s.serveBlocks(w, r, names.Scheme+node.Path, node.File)
}

// serveBlocks answers with an error if the first byte asked for cannot be read.
// A later failure can only cut the response short; asking again from there
// then tells the cause.
func (s server) serveBlocks(w http.ResponseWriter, r *http.Request, name string, file *names.File) {
	content := &content{ctx: r.Context(), files: s.files, blocks: blocks.AppendFile(nil, file), size: file.Manifest.Size()}
	defer content.close()
	late := &lateHeader{ResponseWriter: w, size: content.size}
	w.Header().Set("Content-Type", "application/octet-stream")
	if strings.Contains(r.Header.Get("Range"), ",") {
		r.Header.Del("Range") // several ranges would be read by a goroutine that outlives this call
	}
	http.ServeContent(late, r, "", time.Time{}, content)
	if content.err != nil && late.status != 0 {
		clear(w.Header())
		writeError(w, fmt.Errorf("cannot read %s: %w", name, content.err))
		return
	}
	late.send()
}

// content makes a file's blocks seekable.
type content struct {
	ctx    context.Context
	files  *blocks.Service
	blocks []blocks.Placed
	size   int64
	offset int64
	reader *blocks.Reader
	err    error
}

func (c *content) Read(p []byte) (int, error) {
	if c.reader == nil {
		c.reader = c.files.Read(c.ctx, c.blocks, c.offset)
	}
	n, err := c.reader.Read(p)
	if c.offset += int64(n); err != nil && !errors.Is(err, io.EOF) {
		c.err = err
	}
	return n, err
}

func (c *content) Seek(offset int64, whence int) (int64, error) {
	c.close()
	switch whence {
	case io.SeekCurrent:
		offset += c.offset
	case io.SeekEnd:
		offset += c.size
	}
	c.offset = offset
	return offset, nil
}

func (c *content) close() {
	if c.reader != nil {
		_, c.reader = c.reader.Close(), nil
	}
}

// lateHeader holds the status back until there is a body to go with it.
type lateHeader struct {
	http.ResponseWriter
	size   int64
	status int
}

func (l *lateHeader) WriteHeader(status int) { l.status = status }

func (l *lateHeader) Write(p []byte) (int, error) {
	l.send()
	return l.ResponseWriter.Write(p)
}

// ReadFrom moves whole frames, where io.Copy would move 32 KiB.
func (l *lateHeader) ReadFrom(r io.Reader) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{l}, r, make([]byte, min(l.size+1, block.FrameSize)))
}

func (l *lateHeader) send() {
	if l.status != 0 {
		l.ResponseWriter.WriteHeader(l.status)
		l.status = 0
	}
}
