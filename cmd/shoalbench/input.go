package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"math"
	"os"
	"path/filepath"
)

// An input is a file or folder that workloads read.
type input struct {
	path     func(*bench) string
	generate func(ctx context.Context, b *bench, path string) error
}

var (
	textInput    = &input{textPath, generateText}
	recordsInput = &input{recordsPath, generateRecords}
	tinyInput    = &input{tinyPath, generateTiny}
	spillInput   = &input{inScratch("spill.txt"), generateSpill}
	randomInput  = &input{randomPath, generateRandom}
	smallInput   = &input{smallPath, generateSmallFiles}

	spacedInput   = &input{inScratch("spaced.txt"), generateSpacedText(math.MaxInt64)}
	scriptInput   = &input{inScratch("spaced-start.txt"), generateSpacedText(scriptTextSize)}
	pythonInput   = &input{inScratch("spaced-python.txt"), generateSpacedText(pythonTextSize)}
	edgesInput    = &input{edgesPath, generateEdges}
	fewLinesInput = &input{inScratch("lines.txt"), generateFewLines}
)

func textPath(b *bench) string {
	if b.text != "" {
		return b.text
	}
	return b.path("data", "text.txt")
}

func recordsPath(b *bench) string {
	if b.records != "" {
		return b.records
	}
	return b.path("data", "sort.txt")
}

// tinyPath keeps the start of a substituted text from posing as the usual one's.
func tinyPath(b *bench) string {
	if b.text != "" {
		return filepath.Join(b.scratch, "tiny.txt")
	}
	return b.path("data", "tiny.txt")
}

func edgesPath(b *bench) string {
	if b.edges != "" {
		return b.edges
	}
	return filepath.Join(b.scratch, "edges.txt")
}

// inScratch is the path of an input that is quick to make, and so not worth keeping.
func inScratch(name string) func(*bench) string {
	return func(b *bench) string { return filepath.Join(b.scratch, name) }
}

func randomPath(b *bench) string { return b.path("data", "random.bin") }
func smallPath(b *bench) string  { return b.path("data", "small") }

func (b *bench) provide(ctx context.Context, in *input) error {
	return b.createMissing(in.path(b), func(draft string) error { return in.generate(ctx, b, draft) })
}

// createMissing has create write a draft, in an empty folder that is its to
// use, so that an interrupted set-up leaves nothing at path.
func (b *bench) createMissing(path string, create func(draft string) error) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	log.Printf("making %s", path)
	return inTempDir(b.scratch, func(dir string) error {
		draft := filepath.Join(dir, filepath.Base(path))
		if err := create(draft); err != nil {
			return fmt.Errorf("making %s: %w", path, err)
		}
		return os.Rename(draft, path)
	})
}
