package client

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/node/api"
)

const copyBytes = 512 << 10

var copyBuffers = sync.Pool{New: func() any { return new([copyBytes]byte) }}

var errChanged = errors.New("it was replaced while being read; try again")

// List returns what is at a path.
func (c *Client) List(ctx context.Context, path string, depth api.Depth) ([]api.Entry, error) {
	path, err := names.Clean(path)
	if err != nil {
		return nil, err
	}
	return call[[]api.Entry](ctx, c, request{method: http.MethodGet, path: "/list" + path, query: url.Values{"depth": {string(depth)}}})
}

// Stat describes a file or folder, and finds a file's blocks.
func (c *Client) Stat(ctx context.Context, path string) (api.Stat, error) {
	path, err := names.Clean(path)
	if err != nil {
		return api.Stat{}, err
	}
	return call[api.Stat](ctx, c, request{method: http.MethodGet, path: "/stat" + path})
}

// Copy writes the listed version of a file to w.
func (c *Client) Copy(ctx context.Context, w io.Writer, file api.Entry) error {
	if file.Size == 0 {
		return nil
	}
	err := c.download(ctx, w, "/files"+file.Path, http.Header{"If-Match": {`"` + file.Version + `"`}})
	if errors.Is(err, errChanged) {
		return fmt.Errorf("cannot read %s%s: %w", names.Scheme, file.Path, err)
	}
	return err
}

// download goes on from where a response broke off, which either works or
// brings the cause.
func (c *Client) download(ctx context.Context, w io.Writer, path string, header http.Header) error {
	buffer := copyBuffers.Get().(*[copyBytes]byte)
	defer copyBuffers.Put(buffer)
	for offset := int64(0); ; header.Set("Range", fmt.Sprintf("bytes=%d-", offset)) {
		response, err := c.do(ctx, request{method: http.MethodGet, path: path, header: header})
		if err != nil {
			return err
		}
		body := &watchedReader{Reader: response.Body}
		n, err := io.CopyBuffer(struct{ io.Writer }{w}, body, buffer[:])
		closeBody(response)
		if offset += n; body.failure() == nil {
			return err
		} else if n == 0 {
			return c.explain(ctx, err)
		}
	}
}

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
	Force bool // replace files that exist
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
	}})
	if err != nil {
		err = cmp.Or(body.failure(), err)
	}
	return written, err
}
