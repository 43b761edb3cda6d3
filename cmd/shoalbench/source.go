package main

import (
	"context"
	"embed"
	"os"
	"path/filepath"

	"github.com/shoalmr/shoal/blocks/names"
)

// sources are jobs as a user would write them.
//
//go:embed testdata/*.go testdata/*.star testdata/*.py
var sources embed.FS

// writeSource puts the workload's job file, if it has one, where commands run.
func (s *series) writeSource() error {
	if s.workload.source == "" {
		return nil
	}
	return s.writeFile(s.workload.source)
}

func (s *series) writeFile(name string) error {
	text, err := sources.ReadFile("testdata/" + name)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.work, name), text, 0o600)
}

// shipBuild runs the workload's job file, if it has one, on a few lines. That
// builds it and stores the build, so that any later block is a job's own.
func (c *cluster) shipBuild(ctx context.Context, flags []string) error {
	if c.series.workload.source == "" {
		return nil
	}
	if err := c.series.provide(ctx, fewLinesInput); err != nil {
		return err
	}
	if err := c.putInput(ctx, fewLinesInput.path(c.series.bench)); err != nil {
		return err
	}
	return c.run(ctx, 0, runArgs(c.series.workload, names.Scheme+inputPath, "", flags)...)
}
