package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
)

var coldTime = &gauge{"Cold run", inSeconds}

// A rerun is a run of the job after a change to its input, if any, and that run's gauges.
type rerun struct {
	change                func(path string) error
	time, speedup, reused *gauge
}

func newRerun(when string, change func(path string) error) rerun {
	return rerun{
		change:  change,
		time:    &gauge{when + ", time", inSeconds},
		speedup: &gauge{when + ", speed-up", inSpeedup},
		reused:  &gauge{when + ", maps reused", inPercentSaved},
	}
}

var (
	unchangedRun = newRerun("no change", nil)
	appendedRun  = newRerun("1% appended", appendOnePercent)
	editedRun    = newRerun("1% edited", editOnePercent)
)

// timeReuse counts a copy of the input on warm peers with empty caches, and again
// after each change. Every run writes an output of its own.
func timeReuse(ctx context.Context, r *gaugedRun) error {
	file := r.local("text.txt")
	if err := r.copyInput(ctx, file); err != nil {
		return err
	}
	want, err := r.countLocally(ctx, file)
	if err != nil {
		return err
	}
	return withCluster(ctx, r.series, func(c *cluster) error {
		if _, err := c.warmUp(ctx, file); err != nil {
			return err
		}
		cold, err := r.timeCount(ctx, c, coldTime, outputPath, want)
		if err := cmp.Or(err, checkCold(cold.Status)); err != nil {
			return err
		}
		for i, again := range []rerun{unchangedRun, appendedRun, editedRun} {
			if again.change != nil {
				if want, err = c.changeInput(ctx, file, again.change); err != nil {
					return err
				}
			}
			job, err := r.timeCount(ctx, c, again.time, fmt.Sprint(outputPath, i), want)
			if err != nil {
				return err
			}
			r.note(again.speedup, cold.elapsed.Seconds()/job.elapsed.Seconds())
			r.note(again.reused, 100*float64(job.Maps.Cached)/float64(job.Maps.Total))
		}
		return nil
	}, r.slotsFlag())
}

func (r *gaugedRun) timeCount(ctx context.Context, c *cluster, g *gauge, output string, want content) (job finished, err error) {
	if err = c.awaitRest(ctx); err == nil {
		_, err = r.timeFairly(ctx, nil, inputSize, func() (err error) {
			job, err = c.timeCommand(ctx, output)
			return err
		})
	}
	if err != nil {
		return job, err
	}
	r.note(g, job.elapsed.Seconds())
	return job, c.checkOutput(ctx, 1, output, want)
}

// changeInput stores a file again once it has changed, and returns its new word count.
func (c *cluster) changeInput(ctx context.Context, file string, change func(path string) error) (content, error) {
	if err := change(file); err != nil {
		return content{}, err
	}
	want, err := c.series.countLocally(ctx, file)
	if err != nil {
		return want, err
	}
	return want, c.putInput(ctx, file)
}

// editOnePercent swaps the case of the letters in the middle of a file.
func editOnePercent(path string) error {
	size, err := totalSize(path)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	const caseBit = 'a' - 'A'
	stretch := make([]byte, size/100)
	offset := (size - size/100) / 2
	if _, err = file.ReadAt(stretch, offset); err == nil {
		for i, b := range stretch {
			if lower := b | caseBit; 'a' <= lower && lower <= 'z' {
				stretch[i] ^= caseBit
			}
		}
		_, err = file.WriteAt(stretch, offset)
	}
	return errors.Join(err, file.Close())
}
