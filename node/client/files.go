package client

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/node/api"
)

// Path selects one path, which is never taken as a pattern.
func Path(path string) blocks.Selection { return blocks.Selection{Paths: []string{path}} }

// Glob selects paths, each of which is a pattern unless it exists.
func Glob(paths ...string) blocks.Selection { return blocks.Selection{Paths: paths, Glob: true} }

// about returns a GET request for a selection, with parameters as name, value, ….
func about(route string, selection blocks.Selection, parameters ...string) request {
	r := request{method: http.MethodGet, query: url.Values{"glob": {strconv.FormatBool(selection.Glob)}}}
	for i := 0; i < len(parameters); i += 2 {
		r.query.Set(parameters[i], parameters[i+1])
	}
	first := names.Root
	if len(selection.Paths) > 0 {
		first, r.err = names.Clean(selection.Paths[0])
		r.query["and"] = selection.Paths[1:]
	}
	r.path = route + first
	return r
}

// receive lets read take a streamed body. If that is cut short, the error is the peer's.
func (c *Client) receive(ctx context.Context, r request, read func(body io.Reader) error) error {
	response, err := c.do(ctx, r)
	if err != nil {
		return err
	}
	defer closeBody(response)
	body := &watchedReader{Reader: response.Body}
	if err = read(body); body.failure() != nil {
		return c.explain(ctx, err)
	}
	if problem, _ := url.ParseQuery(response.Trailer.Get(api.ErrorTrailer)); err != nil && problem.Has("code") {
		return &fault.Error{Code: fault.Code(problem.Get("code")), Message: problem.Get("message")}
	}
	return err
}

func each[T any](ctx context.Context, c *Client, r request, fn func(T) error) error {
	return c.receive(ctx, r, func(body io.Reader) error {
		decoder := json.NewDecoder(body)
		_, err := decoder.Token()
		for err == nil && decoder.More() {
			var item T
			if err = decoder.Decode(&item); err == nil {
				err = fn(item)
			}
		}
		if err == nil {
			_, err = decoder.Token()
		}
		return err
	})
}

// Each calls fn for what a selection names, to the given depth.
func (c *Client) Each(ctx context.Context, selection blocks.Selection, depth api.Depth, fn func(api.Entry) error) error {
	return each(ctx, c, about("/list", selection, "depth", string(depth)), fn)
}

// List is Each into a slice.
func (c *Client) List(ctx context.Context, selection blocks.Selection, depth api.Depth) (entries []api.Entry, err error) {
	err = c.Each(ctx, selection, depth, func(entry api.Entry) error {
		entries = append(entries, entry)
		return nil
	})
	return entries, err
}

// Manifests is Each with the files' blocks, but not their holders.
func (c *Client) Manifests(ctx context.Context, selection blocks.Selection, depth api.Depth, fn func(api.Stat) error) error {
	return each(ctx, c, about("/manifests", selection, "depth", string(depth)), fn)
}

// Trash calls fn for each version in the trash at and below the selected paths.
func (c *Client) Trash(ctx context.Context, selection blocks.Selection, fn func(api.Trashed) error) error {
	return each(ctx, c, about("/trash", selection), fn)
}

// Use calls fn for each selected path, and first, unless summary is set, for each folder below it.
func (c *Client) Use(ctx context.Context, selection blocks.Selection, summary bool, fn func(api.Use) error) error {
	return each(ctx, c, about("/use", selection, "summary", strconv.FormatBool(summary)), fn)
}

// Stat describes a file or folder, and finds a file's blocks.
func (c *Client) Stat(ctx context.Context, path string) (api.Stat, error) {
	return call[api.Stat](ctx, c, about("/stat", Path(path)))
}

// Check counts the copies of the selected files. With verify, they are hashed first.
func (c *Client) Check(ctx context.Context, selection blocks.Selection, verify bool) (blocks.Health, error) {
	return call[blocks.Health](ctx, c, about("/check", selection, "verify", strconv.FormatBool(verify)))
}

// Room tells how much room the live peers have.
func (c *Client) Room(ctx context.Context) (api.Room, error) {
	return call[api.Room](ctx, c, request{method: http.MethodGet, path: "/room"})
}

// Leave retires the peer, which then stops. It tells progress how far it has come.
func (c *Client) Leave(ctx context.Context, progress func(blocks.Left)) (last blocks.Left, err error) {
	err = each(ctx, c, request{method: http.MethodPost, path: "/leave"}, func(left blocks.Left) error {
		last = left
		progress(left)
		return nil
	})
	return last, err
}

// edit checks a request's paths first, as JSON would turn one that is not UTF-8 into another.
func edit[T any](ctx context.Context, c *Client, route string, request T, paths ...string) (blocks.Written, error) {
	for _, path := range paths {
		if _, err := names.Clean(path); err != nil {
			return blocks.Written{}, err
		}
	}
	return post[blocks.Written](ctx, c, route, request)
}

// MakeFolders makes folders.
func (c *Client) MakeFolders(ctx context.Context, r blocks.Folders) (blocks.Written, error) {
	return edit(ctx, c, "/mkdir", r, r.Paths...)
}

// Remove removes files and folders.
func (c *Client) Remove(ctx context.Context, r blocks.Removal) (blocks.Written, error) {
	return edit(ctx, c, "/remove", r, r.Paths...)
}

// Copy copies or moves files and folders within the cluster.
func (c *Client) Copy(ctx context.Context, r blocks.Copy) (blocks.Written, error) {
	return edit(ctx, c, "/copy", r, append([]string{r.Target}, r.Paths...)...)
}

// SetCopies changes how many copies files want.
func (c *Client) SetCopies(ctx context.Context, r blocks.Replication) (blocks.Written, error) {
	return edit(ctx, c, "/copies", r, r.Paths...)
}

// Restore undoes the last removal at or below each selected path.
func (c *Client) Restore(ctx context.Context, selection blocks.Selection) (blocks.Written, error) {
	return edit(ctx, c, "/restore", selection, selection.Paths...)
}

// EmptyTrash frees all that is in the trash at and below the selected paths.
func (c *Client) EmptyTrash(ctx context.Context, selection blocks.Selection) (blocks.Written, error) {
	return edit(ctx, c, "/empty-trash", selection, selection.Paths...)
}

// Item is a file, with its bytes, or a folder.
type Item struct {
	io.Reader
	Path string
	Size int64
	Dir  bool
	Top  bool // it was selected itself, and is not merely below what was
}

// Read calls fn for the selected files and folders, all as they are at one moment.
func (c *Client) Read(ctx context.Context, selection blocks.Selection, depth api.Depth, fn func(Item) error) error {
	return c.receive(ctx, about("/trees", selection, "depth", string(depth)), func(body io.Reader) error {
		buffered := bufio.NewReaderSize(body, 64<<10)
		for archive := tar.NewReader(buffered); ; {
			// An archive that is cut short between two files lacks its end.
			if _, err := buffered.Peek(1024); err != nil {
				return err
			}
			header, err := archive.Next()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			path, err := names.Clean(strings.TrimPrefix(header.Name, "."))
			if err == nil {
				err = fn(Item{archive, path, header.Size, header.Typeflag == tar.TypeDir, header.PAXRecords[api.TopRecord] != ""})
			}
			if err == nil {
				_, err = io.Copy(io.Discard, archive)
			}
			if err != nil {
				return err
			}
		}
	})
}

// Cat writes the selected files to w; for a folder, its data files in name order.
func (c *Client) Cat(ctx context.Context, w io.Writer, selection blocks.Selection) error {
	buffer := make([]byte, copyBytes)
	return c.Read(ctx, selection, api.Data, func(file Item) error {
		_, err := io.CopyBuffer(struct{ io.Writer }{w}, file, buffer)
		return err
	})
}

// CopyFile writes a file to w, from an offset on.
func (c *Client) CopyFile(ctx context.Context, w io.Writer, path string, offset int64) error {
	path, err := names.Clean(path)
	if err != nil {
		return err
	}
	return c.downloadFrom(ctx, w, "/files"+path, offset)
}

func (c *Client) download(ctx context.Context, w io.Writer, path string) error {
	return c.downloadFrom(ctx, w, path, 0)
}

// downloadFrom goes on from where a response broke off, which either works or
// brings the cause.
func (c *Client) downloadFrom(ctx context.Context, w io.Writer, path string, offset int64) error {
	buffer, header, version := make([]byte, copyBytes), http.Header{}, ""
	for {
		if offset > 0 {
			header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
		}
		response, err := c.do(ctx, request{method: http.MethodGet, path: path, header: header})
		if err != nil {
			return err
		}
		if version = cmp.Or(version, response.Header.Get("ETag")); version != response.Header.Get("ETag") {
			closeBody(response)
			return fault.Errorf(fault.Stale, "the file was replaced while it was being read; try again")
		}
		body := &watchedReader{Reader: response.Body}
		n, err := io.CopyBuffer(struct{ io.Writer }{w}, body, buffer)
		closeBody(response)
		if offset += n; body.failure() == nil {
			return err
		} else if n == 0 {
			return c.explain(ctx, err)
		}
	}
}
