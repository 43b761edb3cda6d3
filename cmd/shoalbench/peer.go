package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/shoalmr/shoal/jobs/builtin"
	"github.com/shoalmr/shoal/jobs/mr"
	jobplan "github.com/shoalmr/shoal/jobs/plan"
	"github.com/shoalmr/shoal/node"
	"github.com/shoalmr/shoal/node/home"
)

const (
	// peerVariable holds a waitingPeer as JSON, and by being set makes this program that peer.
	peerVariable = "SHOALBENCH_PEER"

	waitingJob = "wait"
	pauseParam = "pause"
	mapBegun   = "a map has begun"
)

// A waitingPeer is a peer that also knows the waiting job.
type waitingPeer struct {
	Home     home.Home
	Token    string
	Slots    int
	Slowdown int // multiplies every pause
}

// waitingPeers are all alike, but that the last is slower by a factor.
func waitingPeers(size, slowdown int) shape {
	return shape{size, func(ctx context.Context, c *cluster, peer int, token string) (*exec.Cmd, error) {
		p := waitingPeer{home.Home(c.homes[peer]), token, c.series.slots, 1}
		if peer == size-1 {
			p.Slowdown = slowdown
		}
		settings, err := json.Marshal(p)
		if err != nil {
			return nil, err
		}
		self, err := os.Executable()
		if err != nil {
			return nil, err
		}
		cmd := c.series.command(ctx, self)
		cmd.Env = append(cmd.Env, peerVariable+"="+string(settings))
		return cmd, nil
	}}
}

func serveAsPeer(ctx context.Context, settings string) error {
	var p waitingPeer
	if err := json.Unmarshal([]byte(settings), &p); err != nil {
		return fmt.Errorf("%s: %w; unset it", peerVariable, err)
	}
	peer, err := node.Start(ctx, node.Config{
		Home: p.Home, Join: p.Token, Compile: p.compile, Log: slog.New(slog.NewTextHandler(os.Stderr, nil)),
		Settings: home.Settings{Listen: anyPort, HTTP: anyPort, Slots: &p.Slots},
	})
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case err = <-peer.Stopping():
	}
	return errors.Join(err, peer.Close())
}

// compile adds the waiting job to the built-ins. It counts lines, pausing at each.
// On files of one word, each map pauses once and the output is that of a word count.
func (p waitingPeer) compile(code jobplan.Code, input jobplan.Shape) (*mr.Program, error) {
	if code.Name != waitingJob {
		return builtin.Compile(code, input)
	}
	pause, err := time.ParseDuration(code.Params[pauseParam])
	if err != nil {
		return nil, err
	}
	return mr.Compile(func(job *mr.Plan) {
		job.Deterministic()
		lines := mr.Map(job.Lines(0), func(line string, out *mr.Out[string, int64]) error {
			log.Print(mapBegun)
			time.Sleep(pause * time.Duration(p.Slowdown))
			out.Emit(line, 1)
			return nil
		})
		mr.Fold(lines, mr.Sum[int64]).Write()
	}, code, input, nil)
}

// mapsBegun counts the waiting maps that peers have started, whatever a coordinator knows of them.
func (c *cluster) mapsBegun() (begun int) {
	for _, peer := range c.peers {
		begun += strings.Count(peer.logged(), mapBegun)
	}
	return begun
}
