package client

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/split"
)

const copyBytes = 512 << 10

// watchedReader remembers a reader's failure, to tell it from the writer's.
type watchedReader struct {
	io.Reader
	mu  sync.Mutex
	err error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF { // only a bare EOF is an end
		r.mu.Lock()
		r.err = err
		r.mu.Unlock()
	}
	return n, err
}

func (r *watchedReader) failure() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// WriteTo moves large pieces, as each becomes a chunk of the request.
func (r *watchedReader) WriteTo(w io.Writer) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, make([]byte, copyBytes))
}

// PutOptions say how to store files.
type PutOptions struct {
	blocks.Options
	// Unpack, for one file, is the compression to undo.
	Unpack split.Compression
	// Output, if set, is a new folder that takes the whole tree, as a job's output.
	Output string
}

// Put stores one file.
func (c *Client) Put(ctx context.Context, path string, content io.Reader, options PutOptions) (blocks.Written, error) {
	path, err := names.Clean(path)
	if err != nil {
		return blocks.Written{}, err
	}
	return c.upload(ctx, http.MethodPut, "/files"+path, content, options)
}

// PutTree stores, in one atomic write, the files and folders that fill puts in
// an archive. Their names are their paths in the cluster.
func (c *Client) PutTree(ctx context.Context, options PutOptions, fill func(*tar.Writer) error) (blocks.Written, error) {
	reader, writer := io.Pipe()
	var filling sync.WaitGroup
	defer filling.Wait()
	defer reader.CloseWithError(io.ErrClosedPipe)
	filling.Go(func() {
		buffered := bufio.NewWriterSize(writer, copyBytes)
		archive := tar.NewWriter(buffered)
		err := fill(archive)
		if err == nil {
			err = cmp.Or(archive.Close(), buffered.Flush())
		}
		writer.CloseWithError(err)
	})
	return c.upload(ctx, http.MethodPost, "/trees", reader, options)
}

func (c *Client) upload(ctx context.Context, method, path string, content io.Reader, options PutOptions) (blocks.Written, error) {
	body := &watchedReader{Reader: content}
	written, err := call[blocks.Written](ctx, c, request{method: method, path: path, body: body, query: url.Values{
		"copies":     {strconv.Itoa(options.Copies)},
		"block_size": {strconv.Itoa(options.BlockSize)},
		"force":      {strconv.FormatBool(options.Force)},
		"output":     {options.Output},
		"zone":       {options.Zone},
		"resumable":  {strconv.FormatBool(options.Resumable)},
		"unpack":     {string(options.Unpack)},
	}})
	if err != nil {
		err = cmp.Or(body.failure(), err)
	}
	return written, err
}
