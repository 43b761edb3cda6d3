// Package node is one whole peer: it wires the network, the files, the jobs and
// the HTTP API together in a home folder.
package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/multiformats/go-multiaddr"
	"github.com/pbnjay/memory"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/dht"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/node/home"
)

// DefaultListen is all interfaces.
const DefaultListen = ":7420"

// DefaultMemory returns a quarter of the memory of the machine or container.
func DefaultMemory() int64 {
	total := memory.TotalMemory()
	if limit, err := memlimit.FromCgroup(); err == nil {
		total = min(total, limit)
	}
	return max(int64(total/4), jobs.LeastMemory)
}

// DefaultSlots returns the number of cores that this process may use.
func DefaultSlots() int { return runtime.GOMAXPROCS(0) }

// Config says how to start a peer.
type Config struct {
	Home     home.Home
	Settings home.Settings // laid over the saved ones, and saved
	Join     string        // a token; without one, a new home founds a cluster
	Compile  jobs.Compiler // the built-ins, unless it is set
	Log      *slog.Logger
}

// Node is a running peer.
type Node struct {
	Peers *dht.Node
	Files *blocks.Service
	Jobs  *jobs.Service
	// Memory is the setting in force. Holding the Go runtime to it is up to the
	// program, as that limit is for the whole process.
	Memory int64

	stopping chan error
	closers  []func() error // in the order of opening
}

// Start starts the peer of a home, founding or joining a cluster the first time.
// A first start that fails leaves the home free for another try.
func Start(ctx context.Context, config Config) (_ *Node, err error) {
	n := &Node{stopping: make(chan error, 1)}
	defer func() {
		if err != nil {
			_ = n.Close()
		}
	}()
	h := config.Home
	unlock, err := h.Lock()
	if err != nil {
		return nil, err
	}
	n.onClose(unlock)
	saved, err := h.Settings()
	if err != nil {
		return nil, err
	}
	settings := config.Settings.Over(saved)
	listen, fixed, err := dht.ResolveListen(cmp.Or(settings.Listen, DefaultListen))
	if err != nil {
		return nil, err
	}
	if settings.Listen != "" {
		settings.Listen = fixed
	}
	network := dht.Network{Listen: listen, UPnP: given(settings.UPnP, false)}
	if announce := given(settings.Announce, ""); announce != "" {
		if network.Announce, err = dht.ParseAnnounce(announce); err != nil {
			return nil, fmt.Errorf("cannot announce %q: %w", announce, err)
		}
	}
	api, err := n.listenHTTP(settings.HTTP)
	if err != nil {
		return nil, err
	}
	membership, err := enrol(ctx, config, listen)
	if err != nil {
		return nil, err
	}
	if err := h.SaveSettings(settings); err != nil {
		return nil, err
	}
	hostName, _ := os.Hostname() // without one, a peer goes by its ID
	settings.Name = cmp.Or(settings.Name, hostName)
	machine := Machine{Disk: n.watchDisk(), Home: h, Scratch: h.Scratch(), Code: h.Code(), Network: network, Now: time.Now, Pace: blocks.DefaultPace, Log: config.Log}
	machine.Engine = thisEngine()
	machine.Engine.Compile = config.Compile
	if err := n.run(ctx, machine, settings, membership); err != nil {
		return nil, err
	}
	return n, n.serveHTTP(h, api)
}

// thisEngine tells this program from any other, and from itself once it is rebuilt.
func thisEngine() jobs.Engine {
	engine := jobs.Engine{Build: rand.Text()} // so that nothing is reused after a restart, unless more is known
	if build, ok := debug.ReadBuildInfo(); ok {
		engine.Release = build.Main.Version
	}
	path, _ := os.Executable()
	if file, err := os.Stat(path); err == nil {
		engine.Build = fmt.Sprint(engine.Release, " ", file.Size(), " ", file.ModTime().UnixNano())
	}
	return engine
}

// enrol returns the home's membership, getting one if it has none.
func enrol(ctx context.Context, config Config, listen []multiaddr.Multiaddr) (m home.Membership, err error) {
	var token member.Token
	if config.Join != "" {
		if token, err = member.ParseToken(config.Join); err != nil {
			return m, err
		}
	}
	saved, err := config.Home.Membership()
	switch {
	case err != nil:
		return m, err
	case saved != nil && config.Join != "" && token.Invite.Cluster != saved.Identity.Cluster:
		return m, fmt.Errorf("the token is for another cluster than the one that %s belongs to; to join it, use a new --home", config.Home)
	case saved != nil:
		return home.Membership{Identity: saved.Identity, Contacts: slices.Concat(token.Contacts, saved.Contacts)}, nil
	case config.Join == "":
		m.Identity = member.Found()
	default:
		if m.Identity, m.Contacts, err = dht.Join(ctx, token, dht.Network{Listen: listen}); err != nil {
			return m, err
		}
	}
	return m, config.Home.SaveMembership(m)
}

// Stopping receives when the program should call Close: nil if the API was asked to
// stop the peer, and otherwise why it cannot go on.
func (n *Node) Stopping() <-chan error { return n.stopping }

func (n *Node) stop(why error) {
	select {
	case n.stopping <- why:
	default:
	}
}

func (n *Node) onClose(fn func() error) { n.closers = append(n.closers, fn) }

// Close stops the peer and frees its home.
func (n *Node) Close() (err error) {
	if n.Peers != nil {
		// If the disk hangs, so does closing, but the other peers must not wait for that.
		defer time.AfterFunc(2*drainTime, n.Peers.Disconnect).Stop()
	}
	for _, closer := range slices.Backward(n.closers) {
		err = errors.Join(err, closer())
	}
	n.closers = nil
	return err
}
