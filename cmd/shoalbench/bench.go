package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// A bench is one invocation's options and folders.
type bench struct {
	options
	scratch  string     // removed when the invocation ends
	rankings []*ranking // the outputs of PageRank so far, but for those nearly equal to an earlier one
}

// path names something that outlives the invocation.
func (b *bench) path(parts ...string) string {
	return filepath.Join(b.dir, filepath.Join(parts...))
}

var notAlphanumeric = regexp.MustCompile(`[^a-z0-9]+`)

func (b *bench) logPath(subject string) string {
	return b.path("logs", notAlphanumeric.ReplaceAllString(strings.ToLower(subject), "-")+".log")
}

// measure runs a task through each API of its engine.
func (b *bench) measure(ctx context.Context, t task) *result {
	found := &result{}
	if t.workload.sorts {
		source, err := digestFiles(ctx, t.workload.input.path(b))
		if err != nil {
			return &result{err: err}
		}
		found.source = source.content
	}
	for _, way := range t.engine.apis {
		s := &series{bench: b, workload: t.workload, engine: strings.TrimSpace(t.engine.name + " " + way.name)}
		log.Printf("%s: starting", s)
		if err := s.complete(ctx, way.run); err != nil {
			found.err = fmt.Errorf("%s: %w", s, err)
			log.Printf("%s: failed", s)
			break
		}
		found.trials = append(found.trials, s.trials...)
	}
	return found
}

// inTempDir lends use a new folder under parent.
func inTempDir(parent string, use func(dir string) error) error {
	dir, err := os.MkdirTemp(parent, "tmp.")
	if err != nil {
		return err
	}
	return errors.Join(use(dir), os.RemoveAll(dir))
}
