package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

const (
	clusterSize = 3 // Shoal's peers, and Spark's workers
	idleTime    = 5 * time.Second
)

// A cluster is Shoal peers on loopback that serve a single run.
type cluster struct {
	series   *series
	upFlags  []string
	homes    []string
	peers    []*process
	pastPeak uint64 // resident bytes, as of the last time that a peer was stopped
}

// runShoalCluster gives each run new peers: old ones would hold the output's
// blocks already, and skip storing them.
func runShoalCluster(flags ...string) runner {
	return func(ctx context.Context, s *series) error {
		for range s.runs {
			if err := withCluster(ctx, s, func(c *cluster) error { return c.timeJob(ctx, flags) }, s.slotsFlag()); err != nil {
				return err
			}
		}
		return nil
	}
}

// runShoalIdle records each peer's resident size as a trial.
func runShoalIdle(ctx context.Context, s *series) error {
	return withCluster(ctx, s, func(c *cluster) error {
		if err := sleep(ctx, idleTime); err != nil {
			return err
		}
		for _, peer := range c.peers {
			resident, err := peer.memory("VmRSS")
			if err != nil {
				return err
			}
			s.record(trial{memory: resident})
		}
		return nil
	}, s.slotsFlag())
}

func (s *series) slotsFlag() string { return "--slots=" + strconv.Itoa(s.slots) }

// withCluster lends use new peers, with default settings but for upFlags.
func withCluster(ctx context.Context, s *series, use func(*cluster) error, upFlags ...string) error {
	return inTempDir(s.work, func(dir string) error {
		c := &cluster{series: s, upFlags: upFlags}
		defer func() { stopAll(c.peers) }()
		if err := c.form(ctx, dir); err != nil {
			return err
		}
		return use(c)
	})
}

func (c *cluster) form(ctx context.Context, dir string) error {
	if err := c.addPeer(ctx, dir); err != nil {
		return err
	}
	token, err := c.capture(ctx, 0, "invite")
	if err != nil {
		return err
	}
	for len(c.peers) < clusterSize {
		if err := c.addPeer(ctx, dir, "--join", token); err != nil {
			return err
		}
	}
	for peer := range c.peers {
		if err := c.awaitAllUp(ctx, peer); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) awaitAllUp(ctx context.Context, peer int) error {
	return c.peers[peer].await(ctx, "all peers to be up", func() bool { return c.seenUp(ctx, peer) == clusterSize })
}

func (c *cluster) addPeer(ctx context.Context, dir string, flags ...string) error {
	i := len(c.peers)
	name := fmt.Sprint("peer", i)
	c.homes = append(c.homes, filepath.Join(dir, name))
	up := []string{"up", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}
	peer, err := start(c.command(ctx, i, slices.Concat(up, c.upFlags, flags)...), c.series.logFor(name))
	if err != nil {
		return err
	}
	c.peers = append(c.peers, peer)
	return peer.await(ctx, name+" to start", func() bool { return c.seenUp(ctx, i) > 0 })
}

// seenUp counts the peers that one of them sees up: none, until it answers.
func (c *cluster) seenUp(ctx context.Context, peer int) int {
	var listed []struct {
		State string `json:"state"`
	}
	printed, err := c.capture(ctx, peer, "peers", "--json")
	if err != nil || json.Unmarshal([]byte(printed), &listed) != nil {
		return 0
	}
	up := 0
	for _, p := range listed {
		if p.State == "up" {
			up++
		}
	}
	return up
}

func (c *cluster) timeJob(ctx context.Context, flags []string) error {
	s := c.series
	if err := c.run(ctx, 0, "put", s.input(), "/in"); err != nil {
		return err
	}
	// The first job has no named output, so its blocks are stored and then freed.
	stored := c.blockFiles()
	first, err := c.timeCommand(ctx, runArgs(s.workload, "shoal:/in", "", append(flags, "--json")))
	if err != nil {
		return err
	}
	if !slices.Equal(stored, c.blockFiles()) {
		return errors.New("the first job left blocks behind, which would spare the next some work")
	}
	job, err := c.timeCommand(ctx, runArgs(s.workload, "shoal:/in", "shoal:/out", flags))
	if err != nil {
		return err
	}
	var output digester
	cat := c.command(ctx, 0, "cat", "/out")
	cat.Stdout = &output
	if err := runLogged(cat, s.logFor("cat")); err != nil {
		return err
	}
	output.endFile()
	// The command's memory says nothing about the peers', so it is left out.
	s.record(trial{elapsed: job.elapsed, first: first.elapsed, output: output.digest})
	return nil
}

func (c *cluster) timeCommand(ctx context.Context, args []string) (trial, error) {
	if err := settle(ctx, c.blockFolders()...); err != nil {
		return trial{}, err
	}
	return timeProcess(c.command(ctx, 0, args...), c.series.logFor("job"))
}

func (c *cluster) blockFolders() []string {
	return collect(c.homes, func(home string) string { return filepath.Join(home, "blocks") })
}

func (c *cluster) blockFiles() (paths []string) {
	for _, home := range c.homes {
		found, _ := fs.Glob(os.DirFS(home), "blocks/*/baf*") // the pattern is sound
		paths = append(paths, found...)
	}
	return paths
}

// run and capture log under the name of the subcommand.
func (c *cluster) run(ctx context.Context, peer int, args ...string) error {
	return runLogged(c.command(ctx, peer, args...), c.series.logFor(args[0]))
}

func (c *cluster) capture(ctx context.Context, peer int, args ...string) (string, error) {
	return capture(c.command(ctx, peer, args...), c.series.logFor(args[0]))
}

func (c *cluster) command(ctx context.Context, peer int, args ...string) *exec.Cmd {
	return shoalCommand(ctx, c.series, c.homes[peer], args...)
}
