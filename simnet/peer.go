package simnet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/node"
	"github.com/shoalmr/shoal/node/home"
	"github.com/shoalmr/shoal/simnet/fabric"
)

// Peer is one machine. Its Node and Host are those of its latest start.
type Peer struct {
	*node.Node
	Settings home.Settings // for its next start
	Host     *fabric.Host
	Disk     *Disk

	cluster    *Cluster
	membership home.Membership
	skew       atomic.Int64

	mu     sync.Mutex // a disk's hook may crash the peer from any goroutine
	random *rand.Rand
	life   int // counts its starts and its ends
}

func (p *Peer) String() string { return p.Settings.Name }

// ID returns the peer's ID.
func (p *Peer) ID() peer.ID { return p.membership.Identity.Key.ID }

// Life returns a number that changes whenever the peer starts or ends. What a peer
// seems to do after its end, nobody could have seen.
func (p *Peer) Life() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.life
}

// Running reports whether the peer has started and not ended. A frozen one is running.
func (p *Peer) Running() bool { return p.Life()%2 == 1 }

func (p *Peer) network() dht.Network { return networkOn(p.Host) }

// Start starts a peer that has ended, on what its disk has kept.
func (p *Peer) Start() {
	p.cluster.T.Helper()
	p.Host = p.Host.PowerOn()
	if err := p.start(); err != nil {
		p.cluster.T.Fatalf("%s does not start: %v", p, err)
	}
}

func (p *Peer) start() error {
	settings, c := p.Settings, p.cluster
	if settings.Memory == 0 {
		settings.Memory = 4 * jobs.LeastMemory
	}
	var engine jobs.Engine
	if c.Engine != nil {
		engine = c.Engine(p)
	}
	n, err := node.Run(context.Background(), node.Machine{
		Disk: p.Disk.mount(), Home: homeDir, Reserve: reserve, Code: filepath.Join(c.scratch, fmt.Sprint(p, "-code")), Scratch: filepath.Join(c.scratch, fmt.Sprint(p, "-", p.Life())),
		Network: p.network(), Pace: c.Pace, Engine: engine, Log: c.logger(p),
		Now: func() time.Time { return time.Now().Add(time.Duration(p.skew.Load())) },
	}, settings, p.membership)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Node, p.life = n, p.life+1
	return nil
}

// Stop stops the peer in good order.
func (p *Peer) Stop() {
	p.cluster.T.Helper()
	if err := p.Close(); err != nil {
		p.cluster.T.Fatalf("%s does not stop: %v", p, err)
	}
	p.Kill()
}

// Kill ends the peer's process. The others hear of it, and its disk loses nothing.
func (p *Peer) Kill() { p.end((*fabric.Host).Kill, func() int { return 100 }) }

// CutPower ends the peer in silence. Its disk loses all that was not synced or, half
// the time, random parts of it.
func (p *Peer) CutPower() {
	p.end((*fabric.Host).PowerOff, func() int { return 50 * p.random.IntN(2) })
}

// end cuts the node off from the network and the disk. It cannot be stopped dead, so
// it is left to close, on a disk that nobody will see again.
func (p *Peer) end(disconnect func(*fabric.Host), percentKept func() int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life%2 == 0 {
		return
	}
	p.life++
	disconnect(p.Host)
	p.Disk.crash(percentKept(), p.random)
	dead := p.Node
	p.cluster.dying.Go(func() { _ = dead.Close() })
}

// SetClock sets the peer's wall clock, which goes on from there.
func (p *Peer) SetClock(now time.Time) { p.skew.Store(int64(time.Until(now))) }

// Clone starts another machine on a copy of this one's home.
func (p *Peer) Clone() *Peer {
	p.cluster.T.Helper()
	twin := p.cluster.newPeer(p.Settings, newDisk())
	twin.Disk.Restore(p.Disk.Backup())
	twin.membership = p.membership
	twin.Start()
	return twin
}
