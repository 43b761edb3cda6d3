package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// A fingerprint identifies the names and bytes of files. Unlike a digest, it
// forgives neither order nor line ends, as storage must not change them.
type fingerprint [sha256.Size]byte

func sameFiles(ctx context.Context, source, copied string) error {
	want, err := fingerprintOf(ctx, source)
	if err != nil {
		return err
	}
	got, err := fingerprintOf(ctx, copied)
	if err == nil && got != want {
		return fmt.Errorf("what came back differs from %s", source)
	}
	return err
}

func fingerprintOf(ctx context.Context, root string) (fingerprint, error) {
	hash := sha256.New()
	err := eachFile(root, func(name string, size int64) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		file, err := os.Open(filepath.Join(root, name))
		if err != nil {
			return err
		}
		defer closeUnwritten(file)
		hash.Write(fmt.Appendf(nil, "%q %d\n", name, size))
		_, err = io.Copy(hash, file)
		return err
	})
	return fingerprint(hash.Sum(nil)), err
}

func totalSize(root string) (total int64, err error) {
	err = eachFile(root, func(_ string, size int64) error {
		total += size
		return nil
	})
	return total, err
}

// eachFile visits every file at or under root, in order of its name from there.
func eachFile(root string, visit func(name string, size int64) error) error {
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return err
	}
	return filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		name, err := filepath.Rel(root, path)
		if err != nil {
			return err
		}
		return visit(name, info.Size())
	})
}
