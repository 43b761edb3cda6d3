// Package simnet runs real peers in virtual time, on a network and disks that fail
// when told to. Only the wires, the disk and the wall clock are stand-ins: libp2p
// with TLS, the ledger, the index and the store are those of the binary.
//
// A seed fixes the faults and the network's losses. Identities and the order of
// goroutines still vary, so a rare failure may need its seed run several times.
package simnet

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/dht"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/node/home"
	"github.com/shoalmr/shoal/simnet/fabric"
)

var showLogs = flag.Bool("logs", false, "show the simulated peers' logs")

// Pace is the default pace with shorter waits, as every virtual second costs the
// peers' probes.
var Pace = blocks.Pace{
	RepairAfter: 20 * time.Second, Trash: 30 * time.Second, Grace: 2 * time.Minute,
	RepairRate: blocks.DefaultPace.RepairRate, BalanceRate: blocks.DefaultPace.BalanceRate, ScrubRate: blocks.DefaultPace.ScrubRate,
}

// Cluster is some peers on one network. Its methods, and those of its peers, end
// the test if they fail.
type Cluster struct {
	*fabric.Network
	T      *testing.T
	Random *rand.Rand
	Pace   blocks.Pace // for peers that start from now on
	// Engine, if set, gives a peer that starts the code for its jobs.
	Engine func(*Peer) jobs.Engine
	Peers  []*Peer

	seed    uint64
	scratch string
	mu      sync.Mutex // guards Peers while several join
	dying   sync.WaitGroup
}

// Run runs a test in virtual time, on a network with no peers yet.
func Run(t *testing.T, seed uint64, test func(*Cluster)) {
	t.Helper()
	scratch := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		c := &Cluster{Network: fabric.New(seed), T: t, Random: rand.New(rand.NewPCG(seed, 0)), Pace: Pace, seed: seed, scratch: scratch}
		c.SetDefaultLink(fabric.Link{Latency: time.Millisecond})
		defer c.close()
		test(c)
	})
}

func (c *Cluster) close() {
	for _, p := range c.Peers {
		p.Kill()
	}
	c.dying.Wait()
	time.Sleep(2 * time.Minute) // for libp2p's last timers; a goroutine that outlives them fails the test
}

// Grow adds members with the given settings, the first of which founds the cluster,
// and waits until all that are running see each other.
func (c *Cluster) Grow(n int, settings home.Settings) (added []*Peer) {
	c.T.Helper()
	for range n {
		p, err := c.Join(member.Member, settings)
		if err != nil {
			c.T.Fatal(err)
		}
		added = append(added, p)
	}
	c.AwaitMeeting()
	return added
}

// Join starts a new peer. Several may join at once.
func (c *Cluster) Join(role member.Role, settings home.Settings) (*Peer, error) {
	c.mu.Lock()
	running := c.Running()
	p := c.newPeer(settings, newDisk())
	c.mu.Unlock()
	if len(running) == 0 {
		p.membership.Identity = member.Found()
		return p, p.start()
	}
	token, err := running[0].Peers.Invite(role, time.Time{})
	if err == nil {
		p.membership.Identity, p.membership.Contacts, err = dht.Join(context.Background(), token, p.network())
	}
	if err != nil {
		return p, err
	}
	return p, p.start()
}

func (c *Cluster) newPeer(settings home.Settings, disk *Disk) *Peer {
	settings.Name = fmt.Sprint("p", len(c.Peers))
	p := &Peer{Settings: settings, Host: c.NewHost(), Disk: disk, cluster: c, random: rand.New(rand.NewPCG(c.seed, uint64(len(c.Peers))+1))}
	c.Peers = append(c.Peers, p)
	return p
}

// Running returns the peers that are running.
func (c *Cluster) Running() (running []*Peer) {
	for _, p := range c.Peers {
		if p.Running() {
			running = append(running, p)
		}
	}
	return running
}

// Split cuts some peers off from all the others, until Heal.
func (c *Cluster) Split(side ...*Peer) {
	apart := map[*Peer]bool{}
	var ours, theirs []*fabric.Host
	for _, p := range side {
		apart[p], ours = true, append(ours, p.Host)
	}
	for _, p := range c.Peers {
		if !apart[p] {
			theirs = append(theirs, p.Host)
		}
	}
	c.Partition(ours, theirs)
}

// Await lets time pass until check finds nothing wrong.
func (c *Cluster) Await(limit time.Duration, check func() error) {
	c.T.Helper()
	for start := time.Now(); ; time.Sleep(max(time.Since(start)/8, 50*time.Millisecond)) {
		if err := check(); err == nil {
			return
		} else if time.Since(start) > limit {
			c.T.Fatalf("after %s: %v", limit, err)
		}
	}
}

// AwaitMeeting waits until each running peer sees just the running ones as up.
func (c *Cluster) AwaitMeeting() {
	c.T.Helper()
	c.Await(2*time.Minute, func() error {
		for _, p := range c.Running() {
			view := p.Peers.View()
			for _, other := range c.Peers {
				if up := view.Peer(other.ID()).Up; up != other.Running() && view.Peer(other.ID()).Standing != member.Retired {
					return fmt.Errorf("%s takes %s to be up: %t", p, other, up)
				}
			}
		}
		return nil
	})
}

func (c *Cluster) logger(p *Peer) *slog.Logger {
	if !*showLogs {
		// An index that fails ends the process, and its last words must not be lost.
		return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})).With("at", p.String())
	}
	return slog.New(slog.NewTextHandler(c.T.Output(), nil)).With("at", p.String())
}
