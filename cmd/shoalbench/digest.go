package main

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// content identifies a multiset of lines, whatever their order.
type content struct {
	lines, sum uint64
}

func (c content) String() string { return fmt.Sprintf("%d lines, sum %016x", c.lines, c.sum) }

// A digest is all that we keep of an output.
type digest struct {
	content
	unsorted bool
}

// A digester is a writer that digests the lines it is given.
type digester struct {
	digest
	partial, previous []byte
	onLine            func([]byte) // if not nil, is lent each line
}

func (d *digester) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		line, complete := bytes.CutSuffix(piece, []byte("\n"))
		d.partial = append(d.partial, line...)
		if complete {
			d.endLine()
		}
	}
	return len(data), nil
}

// endFile counts a last line that has no terminator.
func (d *digester) endFile() {
	if len(d.partial) > 0 {
		d.endLine()
	}
}

func (d *digester) endLine() {
	line := bytes.TrimSuffix(d.partial, []byte("\r"))
	if d.onLine != nil {
		d.onLine(line)
	}
	// A CRC is linear: unmixed, related changes to two lines could cancel out.
	hash := uint64(crc32.ChecksumIEEE(line)) * 0x9e3779b97f4a7c15
	d.sum += hash ^ hash>>29
	d.lines++
	d.unsorted = d.unsorted || bytes.Compare(d.previous, line) > 0
	d.previous, d.partial = line, d.previous[:0]
}

// digestFiles digests a file, or a folder's data files.
func digestFiles(ctx context.Context, path string) (digest, error) {
	var d digester
	err := d.readFiles(ctx, path)
	return d.digest, err
}

func (d *digester) readFiles(ctx context.Context, path string) error {
	return eachDataFile(ctx, path, func(file io.Reader) error {
		_, err := io.Copy(d, file)
		d.endFile()
		return err
	})
}

// eachDataFile reads the files at or under root in name order, but for markers and checksums.
func eachDataFile(ctx context.Context, root string, read func(io.Reader) error) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || path != root && strings.ContainsAny(entry.Name()[:1], "._") {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer closeUnwritten(file)
		return read(file)
	})
}
