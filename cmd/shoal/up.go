package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/node"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
	"github.com/shoalmr/shoal/node/home"
)

// joinVariable can carry the token, where other users cannot list it.
const joinVariable = "SHOAL_JOIN"

const (
	pollEvery = 10 * time.Millisecond
	stopTime  = time.Minute
	maxSlots  = 4096
)

func (a *app) upCommand() *cobra.Command {
	var (
		config node.Config
		slots  int
		detach bool
	)
	command := &cobra.Command{
		Use:   "up",
		Short: "Run a peer",
		Long: `Run a peer. Its first start founds a cluster or, with --join, joins one.
Settings are saved, so later starts need no flags.`,
		Args: arguments(0, 0),
	}
	flags := command.Flags()
	flags.BoolVarP(&detach, "detach", "d", false, "run in the background, logging to peer.log in the home")
	flags.StringVar(&config.Join, "join", "", "join a cluster with a `token` from 'shoal invite' (or set $"+joinVariable+")")
	flags.StringVar(&config.Settings.Listen, "listen", "", "`HOST:PORT` or multiaddr for other peers, TCP and QUIC (default "+node.DefaultListen+")")
	flags.StringVar(&config.Settings.HTTP, "http", "", "loopback `HOST:PORT` of the API (default "+node.DefaultHTTP+", else a free port)")
	flags.StringVar(&config.Settings.Name, "name", "", "what to call this peer (default the host's name)")
	flags.Var(countFlag{&slots, 0, maxSlots}, "slots", "tasks to run at once (default all cores)")
	memoryFlag(command, &config.Settings.Memory, "memory to use")

	command.RunE = func(*cobra.Command, []string) (err error) {
		if flags.Changed("join") && config.Join == "" {
			return usagef("--join needs a token, and got an empty one")
		}
		if flags.Changed("slots") {
			config.Settings.Slots = &slots
		}
		config.Join = cmp.Or(config.Join, os.Getenv(joinVariable))
		if config.Home, err = a.home(); err != nil {
			return err
		}
		if detach {
			return startDetached(command.Context(), config, flags)
		}
		return runPeer(command.Context(), config)
	}
	return command
}

func runPeer(ctx context.Context, config node.Config) error {
	config.Log = slog.New(slog.NewTextHandler(os.Stderr, nil))
	// QUIC is only the fallback, so its wish for larger buffers is no cause for alarm.
	if err := os.Setenv("QUIC_GO_DISABLE_RECEIVE_BUFFER_WARNING", "true"); err != nil {
		return err
	}
	peer, err := node.Start(ctx, config)
	if err != nil {
		return err
	}
	limitMemory(peer.Memory)
	go trimWhenIdle(ctx)
	view := peer.Peers.View()
	self := view.Peer(peer.Peers.ID())
	config.Log.Info("the peer is up", "id", self.ID, "name", self.Name, "role", self.Role, "slots", self.Slots, "peers", len(view.Peers()), "home", config.Home)
	select {
	case <-ctx.Done():
	case <-peer.Stopping():
	}
	config.Log.Info("the peer is stopping")
	return peer.Close()
}

func (a *app) downCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "down",
		Short: "Stop the peer",
		Args:  arguments(0, 0),
		RunE: a.withClient(func(command *cobra.Command, c *client.Client, _ []string) error {
			h, err := a.home()
			if err != nil {
				return err
			}
			return stop(command.Context(), c, h)
		}),
	}
}

// stop returns once the peer has let go of its home.
func stop(ctx context.Context, c *client.Client, h home.Home) error {
	ctx, cancel := context.WithTimeoutCause(ctx, stopTime, fmt.Errorf("the peer has not stopped after %s; see %s", stopTime, h.Log()))
	defer cancel()
	if err := c.Stop(ctx); err != nil {
		return err
	}
	return poll(ctx, func() (bool, error) { return !h.Running(), nil })
}

// poll calls done until it is true or fails.
func poll(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollEvery):
		}
	}
}

func selfOf(peers []api.Peer) (self api.Peer) {
	for _, p := range peers {
		if p.Route == "self" {
			self = p
		}
	}
	return self
}
