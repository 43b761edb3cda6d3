package main

import (
	"context"
	"os"
)

var (
	putTime     = &gauge{"put", inSeconds}
	getTime     = &gauge{"get", inSeconds}
	barePutTime = &gauge{"Bare put", inSeconds}
	bareGetTime = &gauge{"Bare get", inSeconds}
	copyTime    = &gauge{"cp -r and sync", inSeconds}
)

// A floor times the bare counterparts of put and get, for an input of so many bytes.
type floor func(ctx context.Context, r *gaugedRun, size int64) error

// runRoundTrips has the floor and Shoal take turns. No peer runs during the
// floor's, so that their background work cannot slow it.
func runRoundTrips(timeFloor floor) runner {
	return repeat(func(ctx context.Context, r *gaugedRun) error {
		size, err := totalSize(r.input())
		if err != nil {
			return err
		}
		if len(r.trials) == 0 {
			if err := rehearse(ctx, r.series, timeFloor, size); err != nil {
				return err
			}
		}
		if err := timeFloor(ctx, r, size); err != nil {
			return err
		}
		return withCluster(ctx, r.series, func(c *cluster) error { return r.timeRoundTrip(ctx, c, size) })
	})
}

// rehearse runs a floor off the record. It goes first, so it would otherwise pay
// alone for whatever is cold, such as the blocks of a virtual disk.
func rehearse(ctx context.Context, s *series, timeFloor floor, size int64) error {
	return inTempDir(s.work, func(dir string) error { return timeFloor(ctx, &gaugedRun{series: s, dir: dir}, size) })
}

// timeRoundTrip puts the input through one peer, and gets it through another.
func (r *gaugedRun) timeRoundTrip(ctx context.Context, c *cluster, size int64) error {
	put := func() error { return c.run(ctx, 0, "put", r.input(), "/in") }
	if err := r.clock(ctx, putTime, []string{r.input()}, storedCopies*size, put); err != nil {
		return err
	}
	fetched := r.local("fetched")
	get := func() error { return c.run(ctx, 1, "get", "/in", fetched) }
	if err := r.clock(ctx, getTime, c.blockFolders(), size, get); err != nil {
		return err
	}
	return sameFiles(ctx, r.input(), fetched)
}

func timeBareStore(ctx context.Context, r *gaugedRun, size int64) error {
	return inTempDir(r.dir, func(dir string) error {
		store := bareStore{dir, size}
		put := func() error { return store.put(ctx, r.input()) }
		if err := r.clock(ctx, barePutTime, []string{r.input()}, storedCopies*size, put); err != nil {
			return err
		}
		fetched := r.local("decoded")
		get := func() error { return store.get(ctx, fetched) }
		if err := r.clock(ctx, bareGetTime, []string{dir}, size, get); err != nil {
			return err
		}
		if err := sameFiles(ctx, r.input(), fetched); err != nil {
			return err
		}
		return os.Remove(fetched)
	})
}

func timeCopy(ctx context.Context, r *gaugedRun, size int64) error {
	copied := r.local("copied")
	err := r.clock(ctx, copyTime, []string{r.input()}, size, func() error {
		defer syncDisks()
		return r.copyInput(ctx, copied)
	})
	if err != nil {
		return err
	}
	return sameFiles(ctx, r.input(), copied)
}

// copyInput follows an input that is a symbolic link, as a --text may be.
func (r *gaugedRun) copyInput(ctx context.Context, target string) error {
	return runLogged(r.command(ctx, "cp", "-rH", r.input(), target), r.logFor("cp"))
}
