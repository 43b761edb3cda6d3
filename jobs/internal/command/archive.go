package command

import (
	"archive/tar"
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/plan"
)

// member is an entry of an archive.
type member struct {
	name    string
	mode    fs.FileMode
	link    string // what it links to: softly, if its mode says so
	content io.Reader
}

// unpack makes a read-only folder of an archive. Nothing is written outside it, by any name or link.
func unpack(ctx context.Context, kind plan.Archive, archive, dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }() // it buffers nothing
	add := func(m member) error { return cmp.Or(ctx.Err(), m.addTo(root)) }
	if kind == plan.Zip {
		err = eachInZip(archive, add)
	} else {
		err = eachInTar(archive, kind, add)
	}
	if _, ofTheDisk := errors.AsType[*fs.PathError](err); err != nil && !ofTheDisk && fault.Is(err, fault.Internal) {
		return fault.Errorf(fault.Invalid, "it cannot be unpacked as a %s archive (%v); pack it again", kind, err)
	} else if err != nil {
		return err
	}
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = os.Chmod(path, sharedMode)
		}
		return err
	})
}

func (m member) addTo(root *os.Root) (err error) {
	name := filepath.Clean(filepath.FromSlash(m.name))
	if !filepath.IsLocal(name) || m.link != "" && m.mode&fs.ModeSymlink == 0 && !filepath.IsLocal(m.link) {
		return errEscapes(m.name)
	}
	for above := filepath.Dir(name); above != "."; above = filepath.Dir(above) {
		if info, err := root.Lstat(above); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			if _, err := root.Stat(above); err != nil {
				return errEscapes(m.name)
			}
		}
	}
	if m.mode.IsDir() {
		return root.MkdirAll(name, 0o700)
	} else if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	_ = root.Remove(name) // a later entry replaces an earlier one
	switch {
	case m.mode&fs.ModeSymlink != 0:
		return root.Symlink(m.link, name)
	case m.link != "":
		return root.Link(filepath.FromSlash(m.link), name)
	case m.mode.IsRegular():
		f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, sharedMode)
		return fill(f, err, m.content)
	}
	return nil // a device or a pipe has no content to ship
}

func errEscapes(name string) error {
	return fault.Errorf(fault.Invalid, "its entry %q would be unpacked outside its folder; pack it again with relative names", name)
}

func eachInTar(archive string, kind plan.Archive, add func(member) error) error {
	f, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer closeFiles(f)
	plain, err := map[plan.Archive]split.Compression{plan.TarGzip: split.Gzip}[kind].Unpack(f)
	if err != nil {
		return err
	}
	for entries := tar.NewReader(plain); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, plain) // gzip's checksum comes last
			return err
		} else if err == nil && header.Typeflag != tar.TypeXGlobalHeader {
			err = add(member{header.Name, header.FileInfo().Mode(), header.Linkname, entries})
		}
		if err != nil {
			return err
		}
	}
}

func eachInZip(archive string, add func(member) error) error {
	entries, err := zip.OpenReader(archive)
	if err != nil {
		return err
	}
	defer func() { _ = entries.Close() }() // it was only read
	for _, entry := range entries.File {
		content, err := entry.Open()
		if err != nil {
			return err
		}
		// Some tools for Windows write its separator.
		m := member{name: strings.ReplaceAll(entry.Name, `\`, "/"), mode: entry.Mode(), content: content}
		if strings.HasSuffix(m.name, "/") {
			m.mode = fs.ModeDir
		} else if m.mode&fs.ModeSymlink != 0 {
			var link []byte
			link, err = io.ReadAll(io.LimitReader(content, 4<<10))
			m.link = string(link)
		}
		if err = cmp.Or(err, add(m), content.Close()); err != nil {
			return err
		}
	}
	return nil
}
