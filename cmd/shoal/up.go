package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/dht"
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
		detach bool
	)
	command := &cobra.Command{
		Use:   "up",
		Short: "Run a peer",
		Long: `Run a peer. Its first start founds a cluster or, with --join, joins one.
Settings are saved, so later starts need no flags.`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && command.Flags().Changed("allow-exec") && new(home.Exec).UnmarshalText([]byte(args[0])) == nil {
				return usagef("write --allow-exec=%s, with the equals sign", args[0])
			}
			return arguments(0, 0)(command, args)
		},
	}
	flags := command.Flags()
	flags.BoolVarP(&detach, "detach", "d", false, "run in the background, logging to peer.log in the home")
	flags.StringVar(&config.Join, "join", "", "join a cluster with a `token` from 'shoal invite' (or set $"+joinVariable+")")
	flags.StringVar(&config.Settings.Listen, "listen", "", "`HOST:PORT` or multiaddr for other peers, TCP and QUIC (default "+node.DefaultListen+")")
	flags.Var(optionalFlag[string]{&config.Settings.Announce, "HOST:PORT", func(text string, into *string) (err error) {
		if *into = text; text != "" {
			_, err = dht.ParseAnnounce(text)
		}
		return err
	}}, "announce", "a further address that leads to this peer, such as a router's that forwards its port")
	flags.Var(optionalFlag[bool]{&config.Settings.UPnP, "bool", func(text string, into *bool) (err error) {
		*into, err = strconv.ParseBool(text)
		return err
	}}, "upnp", "ask the router to forward the port, by UPnP")
	flags.Lookup("upnp").NoOptDefVal = "true"
	flags.StringVar(&config.Settings.HTTP, "http", "", "loopback `HOST:PORT` of the API (default "+node.DefaultHTTP+", else a free port)")
	flags.StringVar(&config.Settings.Name, "name", "", "what to call this peer (default the host's name)")
	flags.Var(optionalFlag[string]{&config.Settings.Zone, "name", parseZone}, "zone", "its site or rack; copies spread over zones (default a zone of its own)")
	flags.Var(optionalFlag[int]{&config.Settings.Slots, "N", func(text string, n *int) error { return countFlag{n, 0, maxSlots}.Set(text) }},
		"slots", "tasks to run at once (default all cores)")
	flags.Var(tagsFlag{&config.Settings.Tags}, "tag", "something that this machine has, for jobs to --require; --tag= takes all away")
	flags.Var(optionalFlag[home.Exec]{&config.Settings.AllowExec, "who", func(text string, e *home.Exec) error { return e.UnmarshalText([]byte(text)) }},
		"allow-exec", "let the jobs of admins, or of all members, run commands here as this user, unconfined (default off)")
	flags.Lookup("allow-exec").NoOptDefVal = string(home.ExecAdmins)
	flags.Var(roomFlag(&config.Settings.Disk), "disk", "the most that blocks may take (default all but 10% or 10GB of the disk, whichever is less)")
	flags.Var(roomFlag(&config.Settings.Cache), "cache", "the most that results kept for later jobs may take (default 5% of the disk or 5GB, whichever is less)")
	flags.Var(durationFlag(&config.Settings.RepairAfter), "repair-after", "how long to wait for a lost peer before replacing its copies (default 10m)")
	flags.Var(durationFlag(&config.Settings.Trash), "trash", "how long removed files can be restored (default 24h)")
	memoryFlag(command, &config.Settings.Memory, "memory to use")

	command.RunE = func(*cobra.Command, []string) (err error) {
		if flags.Changed("join") && config.Join == "" {
			return usagef("--join needs a token, and got an empty one")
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

func parseZone(text string, zone *string) error {
	if *zone = text; len(text) > place.MaxZone || printable(text) != text || strings.TrimSpace(text) != text {
		return fmt.Errorf("a zone's name has up to %d bytes, and no space at its ends", place.MaxZone)
	}
	return nil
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
	case err = <-peer.Stopping():
	}
	config.Log.Info("the peer is stopping")
	return cmp.Or(err, peer.Close())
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
	if err := c.Stop(ctx); err != nil {
		return err
	}
	return awaitStop(ctx, h)
}

func awaitStop(ctx context.Context, h home.Home) error {
	ctx, cancel := context.WithTimeoutCause(ctx, stopTime, fmt.Errorf("the peer has not stopped after %s; see %s", stopTime, h.Log()))
	defer cancel()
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
