package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/node/home"
)

// Where a cluster has its job's input and output.
const inputPath, outputPath = "/in", "/out"

// A finished job has its last status, and the time that its submitter waited.
type finished struct {
	jobs.Status
	elapsed time.Duration
}

func (c *cluster) timeJob(ctx context.Context, flags []string) error {
	if err := c.shipBuild(ctx, flags); err != nil {
		return err
	}
	first, err := c.warmUp(ctx, c.series.input(), flags...)
	if err != nil {
		return err
	}
	job, err := c.timeCommand(ctx, outputPath, flags...)
	if err != nil {
		return err
	}
	if err := checkCold(job.Status); err != nil {
		return err
	}
	output, err := c.digestOutput(ctx, 0, outputPath)
	if err == nil {
		// The command's memory says nothing about the peers', so it is left out.
		c.series.record(trial{elapsed: job.elapsed, first: first, output: output})
	}
	return err
}

// warmUp stores the input, and times a first job that leaves nothing behind: it
// has no named output, so its blocks are stored and then freed.
func (c *cluster) warmUp(ctx context.Context, input string, flags ...string) (time.Duration, error) {
	if err := c.putInput(ctx, input); err != nil {
		return 0, err
	}
	stored := c.blockFiles()
	first, err := c.timeCommand(ctx, "", slices.Concat(flags, []string{"--no-cache"})...)
	// A build may have spread to more peers, so only a block that none had counts.
	isNew := func(block string) bool { return !slices.Contains(stored, block) }
	if err == nil && slices.ContainsFunc(c.blockFiles(), isNew) {
		err = errors.New("the first job left blocks behind, which would spare the next some work")
	}
	return first.elapsed, err
}

func (c *cluster) putInput(ctx context.Context, input string) error {
	return c.run(ctx, 0, "put", "--force", input, inputPath)
}

// timeCommand runs the workload's job. Its output is a cluster path, or "" for none.
func (c *cluster) timeCommand(ctx context.Context, output string, flags ...string) (finished, error) {
	if err := c.awaitRest(ctx); err != nil {
		return finished{}, err
	}
	if output != "" {
		output = names.Scheme + output
	}
	var printed strings.Builder
	cmd := c.command(ctx, 0, append(runArgs(c.series.workload, names.Scheme+inputPath, output, flags), "--json")...)
	cmd.Stdout = &printed
	t, err := timeProcess(cmd, c.series.logFor("job"))
	if err != nil {
		return finished{}, err
	}
	job := finished{elapsed: t.elapsed}
	if json.Unmarshal([]byte(printed.String()), &job.Status) != nil || job.Maps.Total == 0 {
		return job, fmt.Errorf("run gave no count of maps in %q", &printed)
	}
	return job, nil
}

// checkCold refuses a job that was spared some of its work.
func checkCold(job jobs.Status) error {
	if job.Maps.Cached > 0 {
		return fmt.Errorf("%d of %d maps came from the cache, which should have been empty", job.Maps.Cached, job.Maps.Total)
	}
	return nil
}

// awaitRest readies the peers for a timed job. After the last one they go on
// writing its results to their caches, which loopback does not show.
func (c *cluster) awaitRest(ctx context.Context) error {
	for {
		before := c.cachedBytes()
		if err := c.awaitQuiet(ctx); err != nil {
			return err
		}
		if c.cachedBytes() == before {
			return settle(ctx, c.blockFolders()...)
		}
	}
}

func (c *cluster) cachedBytes() (total int64) {
	for _, dir := range c.homes {
		size, _ := totalSize(home.Home(dir).Cache()) // A file that vanishes shows as a change.
		total += size
	}
	return total
}

func (c *cluster) digestOutput(ctx context.Context, peer int, path string) (digest, error) {
	return c.series.digest(func(output *digester) error {
		defer output.endFile()
		cat := c.command(ctx, peer, "cat", path)
		cat.Stdout = output
		return runLogged(cat, c.series.logFor("cat"))
	})
}

// checkOutput fails unless a peer gives back the wanted lines.
func (c *cluster) checkOutput(ctx context.Context, peer int, path string, want content) error {
	got, err := c.digestOutput(ctx, peer, path)
	if err == nil && got.content != want {
		return fmt.Errorf("%s has %s, but a local run gives %s", path, got.content, want)
	}
	return err
}

// countLocally gives the answer of a word count that has no peers and no cache.
// The case local/wordcount holds that answer to the rivals'.
func (s *series) countLocally(ctx context.Context, input string) (content, error) {
	var counted digest
	err := inTempDir(s.work, func(dir string) (err error) {
		output := filepath.Join(dir, "out")
		count := shoalCommand(ctx, s, filepath.Join(dir, "home"), runArgs(wordcount, input, output, nil)...)
		if err = runLogged(count, s.logFor("local count")); err == nil {
			counted, err = digestFiles(ctx, output)
		}
		return err
	})
	return counted.content, err
}
