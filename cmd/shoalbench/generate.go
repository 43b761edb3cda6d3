package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand"
	"os"
	"path/filepath"
	"slices"

	"github.com/shoalmr/shoal/jobs/sample"
)

const (
	inputSize     = 1_000_000_000
	tinySize      = 1_000_000
	edgesSize     = 138_000_000 // holds 10 million
	recordSize    = 100
	smallFileSize = 4 << 10
	sourcePackage = "linux-source-6.1"
)

// generateText joins the Linux sources: real text, with a long tail of rare words.
func generateText(ctx context.Context, b *bench, path string) error {
	dir := filepath.Dir(path)
	unpack := command(ctx, "sh", "-ec", `
		apt-get download "$0"
		dpkg-deb -x "$0"_*.deb package
		mkdir source
		tar -xf package/usr/src/"$0".tar.xz -C source`, sourcePackage)
	unpack.Dir = dir
	if err := runLogged(unpack, b.logPath(sourcePackage)); err != nil {
		return fmt.Errorf("cannot unpack Debian's %s, so name another text with --text: %w", sourcePackage, err)
	}
	return writeFile(path, func(w io.Writer) error { return joinSources(w, filepath.Join(dir, "source"), inputSize) })
}

// joinSources writes whole lines of the C and reStructuredText files under root, in byte order of path.
func joinSources(w io.Writer, root string, limit int) error {
	var paths []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && slices.Contains([]string{".c", ".h", ".rst"}, filepath.Ext(path)) {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		return err
	}
	slices.Sort(paths)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if len(text) >= limit {
			_, err := w.Write(wholeLines(text[:limit]))
			return err
		}
		if _, err := w.Write(text); err != nil {
			return err
		}
		limit -= len(text)
	}
	return nil
}

func generateTiny(ctx context.Context, b *bench, path string) error {
	if err := b.provide(ctx, textInput); err != nil {
		return err
	}
	return eachDataFile(ctx, textPath(b), func(text io.Reader) error {
		head, err := io.ReadAll(io.LimitReader(text, tinySize))
		if err != nil {
			return err
		}
		return os.WriteFile(path, wholeLines(head), 0o600)
	})
}

func generateRecords(_ context.Context, _ *bench, path string) error {
	return writeFile(path, func(w io.Writer) error { return writeRecords(w, inputSize/recordSize) })
}

// writeRecords writes seeded lines laid out like those of gensort -a.
func writeRecords(w io.Writer, count int) error {
	random := rand.New(rand.NewSource(42))
	record := make([]byte, 0, recordSize)
	for i := range count {
		record = record[:0]
		for range 10 {
			record = append(record, byte(' '+random.Intn(95)))
		}
		record = fmt.Appendf(record, "  %032X  ", i)
		for range 13 {
			digit := "0123456789ABCDEF"[random.Intn(16)]
			record = append(record, digit, digit, digit, digit)
		}
		record = append(record, "0\n"...)
		if _, err := w.Write(record); err != nil {
			return err
		}
	}
	return nil
}

func generateSpill(ctx context.Context, b *bench, path string) error {
	return runLogged(command(ctx, b.shoalPath(), "gen", "records", "--size", b.spillSize, "-o", path), b.logPath("shoal gen"))
}

// generateEdges gives what "shoal gen graph" does, also when Shoal is not among the engines.
func generateEdges(_ context.Context, _ *bench, path string) error {
	edges, err := sample.New("graph", edgesSize, 1)
	if err != nil {
		return err
	}
	return writeFile(path, func(w io.Writer) error {
		_, err := io.Copy(w, edges)
		return err
	})
}

func generateRandom(_ context.Context, _ *bench, path string) error {
	return writeFile(path, func(w io.Writer) error {
		_, err := io.CopyN(w, seededBytes("random"), inputSize)
		return err
	})
}

func generateSmallFiles(_ context.Context, _ *bench, path string) error {
	return tree{"/small", 100, 200, smallFileSize}.write(path)
}

func wholeLines(text []byte) []byte { return text[:bytes.LastIndexByte(text, '\n')+1] }

func writeFile(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(writeBuffered(file, write), file.Close())
}

func writeBuffered(w io.Writer, write func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(w, 1<<20)
	return errors.Join(write(buffered), buffered.Flush())
}
