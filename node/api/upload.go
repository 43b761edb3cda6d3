package api

import (
	"archive/tar"
	"errors"
	"io"
	"net/http"
	"path"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/dht/fault"
)

// putFile stores the request's body as one file.
func (s server) putFile(r *http.Request) (blocks.Written, error) {
	return s.put(r, func(w *blocks.Write) error {
		return w.AddFile("/"+r.PathValue("path"), r.Body)
	})
}

// putTree stores a tar archive of files and folders, whose names are their paths
// in the cluster or in the new folder named by "output", as one atomic write.
func (s server) putTree(r *http.Request) (blocks.Written, error) {
	return s.put(r, func(w *blocks.Write) error {
		archive, root := tar.NewReader(r.Body), r.URL.Query().Get("output")
		if root != "" {
			if err := w.AddOutput(root); err != nil {
				return err
			}
		}
		for {
			header, err := archive.Next()
			switch {
			case errors.Is(err, io.EOF):
				return nil
			case err != nil:
				err = fault.Errorf(fault.Invalid, "the upload broke off: %v", err)
			case header.Typeflag == tar.TypeDir:
				err = w.AddFolder(root + path.Clean("/"+header.Name))
			case header.Typeflag == tar.TypeReg:
				err = w.AddFile(root+path.Clean("/"+header.Name), archive)
			default:
				err = fault.Errorf(fault.Invalid, "%s is not a file or a folder", header.Name)
			}
			if err != nil {
				return err
			}
		}
	})
}

func (s server) put(r *http.Request, fill func(*blocks.Write) error) (blocks.Written, error) {
	copies, err := number(r, "copies")
	blockSize, sizeErr := number(r, "block_size")
	if err = errors.Join(err, sizeErr); err != nil {
		return blocks.Written{}, err
	}
	return s.files.Put(r.Context(), blocks.Options{Copies: copies, BlockSize: blockSize}, flag(r, "force"), fill)
}
