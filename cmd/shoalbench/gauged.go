package main

import (
	"context"
	"log"
	"path/filepath"
)

// A gaugedRun is one run of a case that has gauges, and the trial that it fills in.
type gaugedRun struct {
	*series
	trial
	dir string // removed when the run ends
}

// repeat makes a runner of a single run.
func repeat(once func(context.Context, *gaugedRun) error) runner {
	return func(ctx context.Context, s *series) error {
		for range s.runs {
			r := &gaugedRun{series: s}
			err := inTempDir(s.work, func(dir string) error {
				r.dir = dir
				return once(ctx, r)
			})
			if err != nil {
				if len(r.readings) > 0 {
					log.Printf("%s: before failing: %s", s, r.trial)
				}
				return err
			}
			s.record(r.trial)
		}
		return nil
	}
}

func (r *gaugedRun) local(name string) string { return filepath.Join(r.dir, name) }

// clock notes the time of a step that reads inputs and writes so many bytes.
func (r *gaugedRun) clock(ctx context.Context, g *gauge, inputs []string, writes int64, step func() error) error {
	elapsed, err := r.timeFairly(ctx, inputs, writes, step)
	if err == nil {
		r.note(g, elapsed.Seconds())
	}
	return err
}

// verify fails unless a peer gives back, for a cluster path, what is at source.
func (c *cluster) verify(ctx context.Context, peer int, path, source string) error {
	return inTempDir(c.series.work, func(dir string) error {
		fetched := filepath.Join(dir, "fetched")
		if err := c.run(ctx, peer, "get", path, fetched); err != nil {
			return err
		}
		return sameFiles(ctx, source, fetched)
	})
}
