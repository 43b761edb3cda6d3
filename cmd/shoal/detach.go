package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/shoalmr/shoal/node"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
	"github.com/shoalmr/shoal/node/home"
)

// child is a peer in a process of its own.
type child struct {
	home    home.Home
	process *exec.Cmd
	exited  chan struct{}
}

func startDetached(ctx context.Context, config node.Config, flags *pflag.FlagSet) error {
	var settings []string
	flags.Visit(func(f *pflag.Flag) {
		if f.Name != "detach" && f.Name != "join" && f.Name != "home" {
			settings = append(settings, "--"+f.Name+"="+f.Value.String())
		}
	})
	if _, err := startChild(ctx, config.Home, config.Join, settings, detached()); err != nil {
		return err
	}
	c, err := client.New(config.Home)
	if err != nil {
		return err
	}
	peers, err := c.Peers(ctx)
	if err != nil {
		return err
	}
	self := selfOf(peers)
	switch reached := slices.ContainsFunc(peers, func(p api.Peer) bool { return p.Route == "direct" || p.Route == "relayed" }); {
	case len(peers) == 1 && config.Join == "":
		notef("peer %s is up, alone in its cluster; add machines with 'shoal invite'", label(self))
	case !reached:
		notef("peer %s is up, but has reached no other yet; it keeps trying, and 'shoal peers' shows how it goes", label(self))
	default:
		notef("peer %s is up, as %s, in a cluster of %d", label(self), self.Role, len(peers))
	}
	return nil
}

// startChild returns once the peer answers. If it cannot start, its own last
// words are the error.
func startChild(ctx context.Context, h home.Home, token string, flags []string, attributes *syscall.SysProcAttr) (*child, error) {
	self, err := os.Executable()
	if err = errors.Join(err, h.Create()); err != nil {
		return nil, err
	}
	log, err := os.OpenFile(h.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	c := &child{home: h, exited: make(chan struct{}), process: exec.Command(self, append([]string{"up", "--home", string(h)}, flags...)...)}
	c.process.Dir, c.process.Env = string(h), append(os.Environ(), joinVariable+"="+token)
	c.process.Stdout, c.process.Stderr, c.process.SysProcAttr = log, log, attributes
	if err := errors.Join(c.process.Start(), log.Close()); err != nil {
		return nil, err
	}
	go func() {
		_ = c.process.Wait() // the log says why
		close(c.exited)
	}()
	if err := poll(ctx, c.ready); err != nil {
		c.kill()
		return nil, err
	}
	return c, nil
}

func (c *child) ready() (bool, error) {
	select {
	case <-c.exited:
		return false, c.lastWords()
	default:
		access, found, err := c.home.Access()
		return found && err == nil && access.PID == c.process.Process.Pid, nil
	}
}

func (c *child) lastWords() error {
	log, err := os.ReadFile(c.home.Log())
	last := strings.TrimSpace(string(log))
	if why, ours := strings.CutPrefix(last[strings.LastIndexByte(last, '\n')+1:], "shoal: "); ours && err == nil {
		return errors.New(why)
	}
	return fmt.Errorf("the peer stopped at once; see %s, or, if its disk is too full for that, run 'shoal up' without --detach", c.home.Log())
}

func (c *child) kill() {
	_ = c.process.Process.Kill() // it may have exited
	<-c.exited
}
