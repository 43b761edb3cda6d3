package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"path/filepath"
	"time"
)

const (
	// fsckInterval is long, as asking crosses loopback too.
	fsckInterval = time.Second
	// repairLimit outlasts the default --repair-after.
	repairLimit = 15 * time.Minute
)

// missedFiles are stored while a peer is stopped.
var missedFiles = tree{"/missed", 1, 100, smallFileSize}

// catchUpGauges all count from the start of the peer's process.
type catchUpGauges struct {
	listed, copied, traffic *gauge
}

func newCatchUpGauges(what string) catchUpGauges {
	return catchUpGauges{
		listed:  &gauge{what + ", until listed", inSeconds},
		copied:  &gauge{what + ", until copied", inSeconds},
		traffic: &gauge{what + ", loopback", inBytes},
	}
}

var (
	largeCatchUp = newCatchUpGauges("catch-up")
	smallCatchUp = newCatchUpGauges("catch-up at 1,000 files")
)

func (r *gaugedRun) timeCatchUp(ctx context.Context, c *cluster, gauges catchUpGauges) error {
	source, folder := r.local("missed"), missedFiles.folderPath(0)
	if err := errors.Join(missedFiles.writeFolder(0, source), c.stopPeer(restarted)); err != nil {
		return err
	}
	err := eachFile(source, func(name string, _ int64) error {
		return c.run(ctx, 0, "put", filepath.Join(source, name), path.Join(folder, name))
	})
	if err != nil {
		return err
	}
	syncDisks()
	if err := c.awaitQuiet(ctx); err != nil {
		return err
	}
	began := time.Now()
	traffic, err := trafficDuring(func() error {
		listed, err := c.restartUntilListed(ctx, folder, missedFiles.files)
		if err != nil {
			return err
		}
		r.note(gauges.listed, listed.Seconds())
		return c.awaitCopies(ctx, folder)
	})
	if err != nil {
		return err
	}
	r.note(gauges.copied, time.Since(began).Seconds())
	r.note(gauges.traffic, float64(traffic))
	return c.verify(ctx, restarted, folder, source)
}

// awaitCopies waits until the restarted peer finds no block under a folder short of copies.
func (c *cluster) awaitCopies(ctx context.Context, folder string) error {
	// To a peer that sees fewer, fewer copies might look like enough.
	if err := c.awaitAllUp(ctx, restarted); err != nil {
		return err
	}
	return c.peers[restarted].poll(ctx, "all copies of "+folder, fsckInterval, repairLimit, func() (bool, error) {
		printed, err := c.capture(ctx, restarted, "fsck", "--json", folder)
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
			return false, nil // blocks are missing, perhaps only for now
		} else if err != nil {
			return false, err
		}
		return fullyCopied(printed)
	})
}

// fullyCopied insists on its fields, as an absent one would pass for health.
func fullyCopied(printed string) (bool, error) {
	var blocks struct {
		Short   *int `json:"under_replicated"`
		Missing *int `json:"missing"`
	}
	if json.Unmarshal([]byte(printed), &blocks) != nil || blocks.Short == nil || blocks.Missing == nil {
		return false, fmt.Errorf("fsck gave no under_replicated and missing in %q", printed)
	}
	return *blocks.Short == 0 && *blocks.Missing == 0, nil
}
