// Package node is one whole peer: it wires the network, the files, the jobs and
// the HTTP API together in a home folder.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"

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

// A share of a peer's memory, up to a limit, is for blocks in transit.
const (
	sendingShare = 8
	mostSending  = 192 << 20
)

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

	stopping chan struct{}
	closers  []func() error // in the order of opening
}

// Start starts the peer of a home, founding or joining a cluster the first time.
// A first start that fails leaves the home free for another try.
func Start(ctx context.Context, config Config) (_ *Node, err error) {
	n := &Node{stopping: make(chan struct{})}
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
	if err := n.open(config, settings, membership, listen); err != nil {
		return nil, err
	}
	if err := n.Peers.Start(ctx); err != nil {
		return nil, err
	}
	n.Jobs.Start()
	return n, n.serveHTTP(h, api)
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
		if m.Identity, m.Contacts, err = dht.Join(ctx, token, listen); err != nil {
			return m, err
		}
	}
	return m, config.Home.SaveMembership(m)
}

func (n *Node) open(config Config, settings home.Settings, m home.Membership, listen []multiaddr.Multiaddr) (err error) {
	n.Memory = cmp.Or(settings.Memory, DefaultMemory())
	sending := min(n.Memory/sendingShare, mostSending)
	slots := DefaultSlots()
	if settings.Slots != nil {
		slots = *settings.Slots
	}
	slots = jobs.Slots(slots, n.Memory-sending)
	hostName, _ := os.Hostname() // without one, a peer goes by its ID

	n.Peers, err = dht.Open(dht.Config{
		Identity: m.Identity, Contacts: m.Contacts, Listen: listen,
		Name: cmp.Or(settings.Name, hostName), Slots: slots, LedgerPath: config.Home.Ledger(), Log: config.Log,
	})
	if err != nil {
		return err
	}
	// The store must outlast the handlers, which end with the network.
	if n.Files, err = blocks.Open(n.Peers, config.Home.Blocks(), sending); err == nil {
		n.onClose(n.Files.Close)
	}
	n.onClose(n.Peers.Close)
	if err != nil {
		return err
	}
	n.Jobs, err = jobs.Open(n.Peers, n.Files, jobs.Config{ScratchDir: config.Home.Scratch(), Slots: slots, Memory: n.Memory - sending})
	if err == nil {
		n.onClose(func() error { n.Jobs.Close(); return nil })
	}
	return err
}

// Stopping is closed when the API is asked to stop the peer. The program should
// then call Close.
func (n *Node) Stopping() <-chan struct{} { return n.stopping }

func (n *Node) onClose(fn func() error) { n.closers = append(n.closers, fn) }

// Close stops the peer and frees its home.
func (n *Node) Close() (err error) {
	for _, closer := range slices.Backward(n.closers) {
		err = errors.Join(err, closer())
	}
	n.closers = nil
	return err
}
