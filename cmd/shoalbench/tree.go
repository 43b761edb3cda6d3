package main

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
)

// treeSuffix ends every file's name, so that files can be counted in any listing.
const treeSuffix = ".dat"

// A tree is folders of distinct files of random bytes, seeded by their paths.
type tree struct {
	root                   string // in the cluster
	folders, files, length int    // files in each folder, and bytes in each file
}

func folderName(folder int) string { return fmt.Sprintf("%04d", folder) }

func (t tree) folderPath(folder int) string { return path.Join(t.root, folderName(folder)) }

// eachIn visits the files of one folder. The data lasts only for the call.
func (t tree) eachIn(folder int, visit func(name string, data []byte) error) error {
	random := seededBytes(t.folderPath(folder))
	data := make([]byte, t.length)
	for i := range t.files {
		if _, err := io.ReadFull(random, data); err != nil {
			return err
		}
		if err := visit(fmt.Sprintf("%04d%s", i, treeSuffix), data); err != nil {
			return err
		}
	}
	return nil
}

func (t tree) write(dir string) error {
	for folder := range t.folders {
		if err := t.writeFolder(folder, filepath.Join(dir, folderName(folder))); err != nil {
			return err
		}
	}
	return nil
}

func (t tree) writeFolder(folder int, dir string) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	return t.eachIn(folder, func(name string, data []byte) error {
		return os.WriteFile(filepath.Join(dir, name), data, 0o600)
	})
}

// archive writes a tar archive whose names are cluster paths.
func (t tree) archive(w io.Writer) error {
	archive := tar.NewWriter(w)
	for folder := range t.folders {
		dir := t.folderPath(folder)
		err := t.eachIn(folder, func(name string, data []byte) error {
			if err := archive.WriteHeader(&tar.Header{Name: dir + "/" + name, Size: int64(len(data)), Mode: 0o600}); err != nil {
				return err
			}
			_, err := archive.Write(data)
			return err
		})
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

// seededBytes is endless, and the same for the same seed.
func seededBytes(seed string) io.Reader { return rand.NewChaCha8(sha256.Sum256([]byte(seed))) }
