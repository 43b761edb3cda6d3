package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

const (
	clusterSize = 3 // Shoal's peers, and Spark's workers
	anyPort     = "127.0.0.1:0"
	idleTime    = 5 * time.Second
)

// A shape is how many peers a cluster has, and how each is started. The first
// gets no token.
type shape struct {
	size int
	up   func(ctx context.Context, c *cluster, peer int, token string) (*exec.Cmd, error)
}

// shoalPeers have default settings but for upFlags.
func shoalPeers(size int, upFlags ...string) shape {
	return shape{size, func(ctx context.Context, c *cluster, peer int, token string) (*exec.Cmd, error) {
		args := append([]string{"up", "--listen", anyPort, "--http", anyPort}, upFlags...)
		if token != "" {
			args = append(args, "--join", token)
		}
		return c.command(ctx, peer, args...), nil
	}}
}

// A cluster is Shoal peers on loopback that serve a single run.
type cluster struct {
	shape
	series   *series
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

// withCluster lends use the usual number of new peers.
func withCluster(ctx context.Context, s *series, use func(*cluster) error, upFlags ...string) error {
	return shoalPeers(clusterSize, upFlags...).lend(ctx, s, use)
}

// lend gives use new peers, and then stops them.
func (sh shape) lend(ctx context.Context, s *series, use func(*cluster) error) error {
	return inTempDir(s.work, func(dir string) error {
		c := &cluster{shape: sh, series: s}
		defer func() { stopAll(c.peers) }()
		if err := c.form(ctx, dir); err != nil {
			return err
		}
		return use(c)
	})
}

func (c *cluster) form(ctx context.Context, dir string) error {
	if err := c.addPeer(ctx, dir, ""); err != nil {
		return err
	}
	token, err := c.capture(ctx, 0, "invite")
	if err != nil {
		return err
	}
	for len(c.peers) < c.size {
		if err := c.addPeer(ctx, dir, token); err != nil {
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
	return c.peers[peer].await(ctx, "all peers to be up", func() bool { return c.seenUp(ctx, peer) == c.size })
}

func (c *cluster) addPeer(ctx context.Context, dir, token string) error {
	i := len(c.peers)
	name := fmt.Sprint("peer", i)
	c.homes = append(c.homes, filepath.Join(dir, name))
	up, err := c.up(ctx, c, i, token)
	if err != nil {
		return err
	}
	peer, err := start(up, c.series.logFor(name))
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
