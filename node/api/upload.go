package api

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/dht/fault"
)

// What a file in an archive may say of itself, in PAX records.
const (
	// UnpackRecord is the extension of the compression to undo.
	UnpackRecord = "SHOAL.unpack"
	// KeepRecord, as "VERSION N MIDLINE", starts the file with N blocks of the version that
	// it replaces. MIDLINE is true unless they end with LF.
	KeepRecord = "SHOAL.keep"
)

// putFile stores the request's body as one file.
func (s server) putFile(r *http.Request) (blocks.Written, error) {
	return s.put(r, func(w *blocks.Write) error {
		return addFile(w, "/"+r.PathValue("path"), r.Body, map[string]string{UnpackRecord: r.URL.Query().Get("unpack")})
	})
}

// putTree stores a tar archive of files and folders, whose names are their paths
// in the cluster or in the new folder named by "output", as one atomic write.
func (s server) putTree(r *http.Request) (blocks.Written, error) {
	return s.put(r, func(w *blocks.Write) error {
		body := &endWatcher{Reader: bufio.NewReaderSize(r.Body, streamBuffer)}
		archive, root := tar.NewReader(body), r.URL.Query().Get("output")
		if root != "" {
			if err := w.AddOutput(root); err != nil {
				return err
			}
		}
		for {
			header, err := archive.Next()
			switch {
			case errors.Is(err, io.EOF) && !body.exhausted:
				return nil
			case err != nil:
				err = fault.Errorf(fault.Invalid, "the upload broke off: %v", err)
			case header.Typeflag == tar.TypeDir:
				err = w.AddFolder(root + path.Clean("/"+header.Name))
			case header.Typeflag == tar.TypeReg:
				err = addFile(w, root+path.Clean("/"+header.Name), archive, header.PAXRecords)
			default:
				err = fault.Errorf(fault.Invalid, "%s is not a file or a folder", header.Name)
			}
			if err != nil {
				return err
			}
		}
	})
}

// endWatcher notes a read past the end. Package tar takes that, between two files,
// for the end of the archive, though it may have been cut short there.
type endWatcher struct {
	io.Reader
	exhausted bool
}

func (r *endWatcher) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.exhausted = r.exhausted || n == 0 && err != nil
	return n, err
}

func addFile(w *blocks.Write, name string, raw io.Reader, records map[string]string) (err error) {
	body := readerFunc(func(p []byte) (int, error) {
		n, err := raw.Read(p)
		if err != nil && !errors.Is(err, io.EOF) {
			err = fault.Errorf(fault.Invalid, "the upload broke off in %s: %v", name, err)
		}
		return n, err
	})
	content := blocks.Content{Reader: body}
	if keep := records[KeepRecord]; keep != "" {
		var version []byte
		var midLine string
		if _, err = fmt.Sscanf(keep, "%x %d %s", &version, &content.Keep.Blocks, &midLine); err == nil {
			copy(content.Keep.Version[:], version)
			content.Keep.MidLine, err = strconv.ParseBool(midLine)
		}
	}
	compression := split.Compression(records[UnpackRecord])
	if err != nil || split.CompressionOf(string(compression)) != compression {
		return fault.Errorf(fault.Invalid, "what %s%s says of itself is malformed", names.Scheme, name)
	} else if compression == split.Plain {
		return w.AddFile(name, content)
	}
	damaged := func(err error) error {
		if err == nil || errors.Is(err, io.EOF) {
			return err
		}
		return compression.Damaged(path.Base(name)+string(compression), err)
	}
	plain, err := compression.Unpack(body)
	if err != nil {
		return compression.Damaged(path.Base(name)+string(compression), err)
	}
	content.Reader = readerFunc(func(p []byte) (int, error) {
		n, err := plain.Read(p)
		return n, damaged(err)
	})
	return cmp.Or(w.AddFile(name, content), damaged(plain.Close()))
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (s server) put(r *http.Request, fill func(*blocks.Write) error) (blocks.Written, error) {
	copies, err := number(r, "copies")
	blockSize, sizeErr := number(r, "block_size")
	if err = errors.Join(err, sizeErr); err != nil {
		return blocks.Written{}, err
	}
	options := blocks.Options{Copies: copies, BlockSize: blockSize, Zone: r.URL.Query().Get("zone"), Force: flag(r, "force"), Resumable: flag(r, "resumable")}
	return s.files.Put(r.Context(), options, fill)
}
