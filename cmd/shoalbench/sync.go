package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

const syncedPath = "/synced"

// syncGauges are those of one sync.
type syncGauges struct {
	time, sentBytes, sentShare, sentBlocks, traffic *gauge
}

func newSyncGauges(when string) syncGauges {
	return syncGauges{
		time:       &gauge{when + ", time", inSeconds},
		sentBytes:  &gauge{when + ", sent bytes", inBytes},
		sentShare:  &gauge{when + ", share of the file sent", inPercent},
		sentBlocks: &gauge{when + ", sent blocks", inNumbers},
		traffic:    &gauge{when + ", loopback", inBytes},
	}
}

var (
	firstSync     = newSyncGauges("first")
	appendedSync  = newSyncGauges("1% appended")
	unchangedSync = newSyncGauges("no change")
)

// timeSyncs syncs a copy of the input when it is new, when it has grown, and when it has not.
func timeSyncs(ctx context.Context, r *gaugedRun) error {
	folder := r.local("folder")
	file := filepath.Join(folder, "text.txt")
	if err := os.Mkdir(folder, 0o750); err != nil {
		return err
	}
	if err := r.copyInput(ctx, file); err != nil {
		return err
	}
	return withCluster(ctx, r.series, func(c *cluster) error {
		if err := r.timeSync(ctx, c, folder, firstSync); err != nil {
			return err
		}
		if err := appendOnePercent(file); err != nil {
			return err
		}
		for _, gauges := range []syncGauges{appendedSync, unchangedSync} {
			if err := r.timeSync(ctx, c, folder, gauges); err != nil {
				return err
			}
			if err := c.verify(ctx, 1, syncedPath, folder); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *gaugedRun) timeSync(ctx context.Context, c *cluster, folder string, gauges syncGauges) error {
	size, err := totalSize(folder)
	if err != nil {
		return err
	}
	if err := c.awaitQuiet(ctx); err != nil {
		return err
	}
	var printed string
	var traffic uint64
	err = r.clock(ctx, gauges.time, []string{folder}, storedCopies*size, func() (err error) {
		traffic, err = trafficDuring(func() (err error) {
			printed, err = c.capture(ctx, 0, "sync", "--json", folder, syncedPath)
			return err
		})
		return err
	})
	if err != nil {
		return err
	}
	r.note(gauges.traffic, float64(traffic))
	return r.noteSent(gauges, printed, size)
}

// noteSent insists on its fields, as an absent one would pass for nothing sent.
func (t *trial) noteSent(gauges syncGauges, printed string, size int64) error {
	var sent struct {
		Bytes  *float64 `json:"sent_bytes"`
		Blocks *float64 `json:"sent_blocks"`
	}
	if json.Unmarshal([]byte(printed), &sent) != nil || sent.Bytes == nil || sent.Blocks == nil {
		return fmt.Errorf("sync gave no sent_bytes and sent_blocks in %q", printed)
	}
	t.note(gauges.sentBytes, *sent.Bytes)
	t.note(gauges.sentShare, 100**sent.Bytes/float64(size))
	t.note(gauges.sentBlocks, *sent.Blocks)
	return nil
}

// appendOnePercent adds records, which are lines that no text has already.
func appendOnePercent(path string) error {
	size, err := totalSize(path)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	err = writeBuffered(file, func(w io.Writer) error { return writeRecords(w, max(1, int(size/100/recordSize))) })
	return errors.Join(err, file.Close())
}
