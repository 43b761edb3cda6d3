package format

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"math"
	"strings"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/protocol"
	"github.com/shoalmr/shoal/jobs/plan"
)

// maxFirstBytes bounds what FirstRecords takes of an input, beside its last record.
const maxFirstBytes = 64 << 20

// Stream is a file that is read from its start.
type Stream struct {
	Path   string
	NameAt int // see Extent
	Open   func() (io.ReadCloser, error)
}

// TextStream returns a file with the given content.
func TextStream(name, content string) Stream {
	return Stream{Path: name, Open: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(content)), nil }}
}

// Samples makes each text the one file of a path.
func Samples(texts []string) (byPath [][]Stream) {
	for i, text := range texts {
		name := "sample"
		if len(texts) > 1 {
			name = fmt.Sprint(name, i+1)
		}
		byPath = append(byPath, []Stream{TextStream(name, text)})
	}
	return byPath
}

// FirstRecords reads up to so many records of each input into memory, or with math.MaxInt all.
func FirstRecords(inputs [][]Stream, formats []plan.Format, records int) ([]kernel.Batches, error) {
	all, ordinal := make([]kernel.Batches, len(inputs)), 0
	for i, files := range inputs {
		left := room{records, maxFirstBytes}
		if records == math.MaxInt {
			left.bytes = records
		}
		for _, f := range files {
			if left.any() {
				batches, err := left.take(f, ordinal, formats[i])
				if all[i] = append(all[i], batches...); err != nil {
					return nil, err
				}
			}
			ordinal++
		}
	}
	return all, nil
}

type room struct{ records, bytes int }

func (r *room) any() bool { return r.records > 0 && r.bytes > 0 }

func (r *room) take(f Stream, ordinal int, format plan.Format) (batches kernel.Batches, _ error) {
	reader := NewReader(Split{{File: f.Path, NameAt: f.NameAt, Ordinal: ordinal}}, format, func(Extent) (io.ReadCloser, error) { return f.Open() })
	defer reader.Close()
	for r.any() {
		batch, err := reader.Next()
		if err == io.EOF { //nolint:errorlint // only a bare EOF is an end
			break
		} else if err != nil {
			return nil, err
		}
		batch, _, n := batch.SplitAfter(r.records)
		batch.Text = bytes.Clone(batch.Text)
		batches, r.records, r.bytes = append(batches, batch), r.records-n, r.bytes-len(batch.Text)
	}
	return batches, nil
}

// AddTexts adds to side files the forms in which a job may ask for them as text.
func AddTexts(files map[string][]byte) (err error) {
	for name, content := range maps.Clone(files) {
		if name != protocol.ScriptFile {
			name = protocol.TextPrefix + name
		}
		if files[name], err = PlainText(content); err != nil {
			return err
		}
	}
	return nil
}
