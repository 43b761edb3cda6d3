package main

import (
	"context"
	"fmt"
	"strings"
	"time"
)

const (
	filesPerFolder = 1000
	tinyFileSize   = 32
	listings       = 21
	restarted      = clusterSize - 1 // the peer that is stopped and started
)

var (
	fileCount = &gauge{"files", inNumbers}
	storeTime = &gauge{"store", inSeconds}
	startTime = &gauge{"start until ls", inSeconds}
	listTime  = &gauge{"ls of a folder", inSeconds}
)

func tinyFiles(count int) tree {
	return tree{"/many", count / filesPerFolder, filesPerFolder, tinyFileSize}
}

// timeManyFiles measures a cluster with many files, and then, to compare its
// catching up with, one with a single folder of them.
func timeManyFiles(ctx context.Context, r *gaugedRun) error {
	r.note(fileCount, float64(r.files))
	err := withCluster(ctx, r.series, func(c *cluster) error { return r.timeLargeCluster(ctx, c, tinyFiles(r.files)) })
	if err != nil {
		return err
	}
	return withCluster(ctx, r.series, func(c *cluster) error {
		few := tinyFiles(filesPerFolder)
		if err := postTree(ctx, c.homes[0], few); err != nil {
			return err
		}
		if err := c.awaitSpread(ctx, few); err != nil {
			return err
		}
		return r.timeCatchUp(ctx, c, smallCatchUp)
	})
}

func (r *gaugedRun) timeLargeCluster(ctx context.Context, c *cluster, many tree) error {
	if err := r.clock(ctx, storeTime, nil, 0, func() error { return postTree(ctx, c.homes[0], many) }); err != nil {
		return err
	}
	if err := c.awaitSpread(ctx, many); err != nil {
		return err
	}
	last := many.folders - 1
	if err := c.stopPeer(restarted); err != nil {
		return err
	}
	syncDisks()
	elapsed, err := c.restartUntilListed(ctx, many.folderPath(last), many.files)
	if err != nil {
		return err
	}
	r.note(startTime, elapsed.Seconds())
	if err := r.timeListings(ctx, c, many); err != nil {
		return err
	}
	sample := r.local("sample")
	if err := many.writeFolder(last, sample); err != nil {
		return err
	}
	if err := c.verify(ctx, restarted, many.folderPath(last), sample); err != nil {
		return err
	}
	if err := r.timeCatchUp(ctx, c, largeCatchUp); err != nil {
		return err
	}
	r.memory, err = c.peakMemory()
	return err
}

// timeListings takes a new folder each time, so that no cache of the last one helps.
func (r *gaugedRun) timeListings(ctx context.Context, c *cluster, t tree) error {
	if err := c.awaitQuiet(ctx); err != nil {
		return err
	}
	times := make([]time.Duration, listings)
	for i := range times {
		began := time.Now()
		if err := c.list(ctx, restarted, t.folderPath(i*t.folders/listings), t.files); err != nil {
			return err
		}
		times[i] = time.Since(began)
	}
	r.note(listTime, median(times).Seconds())
	return nil
}

// list fails unless a peer lists so many of a tree's files in a folder.
func (c *cluster) list(ctx context.Context, peer int, folder string, want int) error {
	printed, err := c.capture(ctx, peer, "ls", folder)
	if got := strings.Count(printed, treeSuffix); err == nil && got != want {
		return fmt.Errorf("ls shows %d files in %s, which has %d", got, folder, want)
	}
	return err
}

func (c *cluster) awaitListed(ctx context.Context, peer int, folder string, want int) error {
	return c.peers[peer].await(ctx, "the files of "+folder, func() bool { return c.list(ctx, peer, folder, want) == nil })
}

// awaitSpread waits until every peer knows of a tree.
func (c *cluster) awaitSpread(ctx context.Context, t tree) error {
	for peer := range c.peers {
		if err := c.awaitListed(ctx, peer, t.folderPath(t.folders-1), t.files); err != nil {
			return err
		}
	}
	return c.awaitQuiet(ctx)
}

// restartUntilListed times the stopped peer from the start of its process.
func (c *cluster) restartUntilListed(ctx context.Context, folder string, want int) (time.Duration, error) {
	began := time.Now()
	if err := c.restartPeer(ctx, restarted); err != nil {
		return 0, err
	}
	err := c.awaitListed(ctx, restarted, folder, want)
	return time.Since(began), err
}
