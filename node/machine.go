package node

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/dht"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/node/home"
)

// A share of a peer's memory, up to a limit, is for blocks in transit.
const (
	sendingShare = 8
	mostSending  = 192 << 20
)

// By default the cache has a share of the disk, up to a limit.
const (
	cacheShare       = 20
	mostCache  int64 = 5e9
)

// Machine is all that a peer touches of the world, so that a simulation can stand in for it.
type Machine struct {
	Disk    vfs.FS
	Home    home.Home // on Disk
	Scratch string    // a real folder
	Code    string    // and another
	Reserve int64     // see db.Config
	Network dht.Network
	Now     func() time.Time
	Pace    blocks.Pace // but for what the settings change
	Engine  jobs.Engine
	Log     *slog.Logger
}

// Run starts a peer that has no API, and keeps its settings and identity nowhere.
func Run(ctx context.Context, machine Machine, settings home.Settings, m home.Membership) (*Node, error) {
	n := &Node{stopping: make(chan error, 1)}
	if err := n.run(ctx, machine, settings, m); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Node) run(ctx context.Context, machine Machine, settings home.Settings, m home.Membership) error {
	n.Memory = cmp.Or(settings.Memory, DefaultMemory())
	sending := min(n.Memory/sendingShare, mostSending)
	profile := member.Profile{
		Name: settings.Name, Zone: given(settings.Zone, ""), Diskless: given(settings.Disk, 1) == 0,
		Platform: string(jobs.Platform()), Slots: jobs.Slots(given(settings.Slots, DefaultSlots()), n.Memory-sending),
		Tags: given(settings.Tags, nil), Exec: map[home.Exec]member.Role{home.ExecAdmins: member.Admin, home.ExecMembers: member.Member}[given(settings.AllowExec, home.ExecOff)],
	}
	pace := machine.Pace
	pace.RepairAfter = time.Duration(given(settings.RepairAfter, home.Duration(pace.RepairAfter)))
	pace.Trash = time.Duration(given(settings.Trash, home.Duration(pace.Trash)))

	index, err := db.Open(db.Config{FS: machine.Disk, Dir: machine.Home.Index(), Reserve: machine.Reserve, Log: machine.Log})
	if err != nil {
		return err
	}
	n.onClose(index.Close)
	n.Peers, err = dht.Open(dht.Config{
		Identity: m.Identity, Contacts: m.Contacts, Network: machine.Network, Profile: profile, DB: index,
		Now: machine.Now, Log: machine.Log, Fail: n.stop,
	})
	if err != nil {
		return err
	}
	n.onClose(n.Peers.Close)
	n.Files, err = blocks.Open(n.Peers, blocks.Config{FS: machine.Disk, Dir: machine.Home.Blocks(), Disk: settings.Disk, Memory: sending, Pace: pace})
	if err != nil {
		return err
	}
	n.onClose(func() error { n.Files.Close(); return nil })
	n.Jobs, err = jobs.Open(n.Peers, n.Files, jobs.Config{
		ScratchDir: machine.Scratch, CodeDir: machine.Code, Slots: profile.Slots, Memory: n.Memory - sending, Engine: machine.Engine,
		Exec: profile.Exec, Home: string(machine.Home),
		FS: machine.Disk, CacheDir: machine.Home.Cache(), CacheSize: given(settings.Cache, defaultCache(machine, settings)),
	})
	if err != nil {
		return err
	}
	n.onClose(func() error { n.Jobs.Close(); return nil })
	if err := n.Peers.Start(ctx); err != nil {
		return err
	}
	n.Files.Start()
	return n.Jobs.Start()
}

// defaultCache is half of the room that blocks leave free by default, and no more than
// they may take.
func defaultCache(machine Machine, settings home.Settings) int64 {
	size := given(settings.Disk, mostCache)
	if usage, err := machine.Disk.GetDiskUsage(string(machine.Home)); err == nil {
		size = min(size, int64(usage.TotalBytes/cacheShare))
	}
	return min(size, mostCache)
}

func given[T any](setting *T, otherwise T) T {
	if setting == nil {
		return otherwise
	}
	return *setting
}
