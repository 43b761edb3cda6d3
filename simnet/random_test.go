package simnet_test

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/node/home"
	"github.com/shoalmr/shoal/simnet"
	"github.com/shoalmr/shoal/simnet/fabric"
)

var (
	seeds     = flag.Int("seeds", 8, "how many seeds of the random test to run")
	firstSeed = flag.Uint64("seed", 1, "the first of them")
)

const (
	storms        = 3
	stepsPerStorm = 30
)

// TestRandomHistories has users work on every peer through storms of faults. After each
// it heals the cluster, and compares it with the model.
func TestRandomHistories(t *testing.T) {
	eachSeed(t, (*history).run)
}

func eachSeed(t *testing.T, test func(*history)) {
	t.Parallel()
	all := t
	for i := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", *firstSeed+i), func(t *testing.T) {
			if t.Parallel(); all.Failed() {
				t.Skip("another seed has failed")
			}
			simnet.Run(t, *firstSeed+i, func(c *simnet.Cluster) {
				c.Pace.RepairAfter, c.Pace.Trash, c.Pace.Grace = 5*time.Second, 15*time.Second, 30*time.Second // so that they end within a storm
				h := &history{model: model{cluster: cluster{c}, possible: map[string]map[string]bool{}}, busy: map[*simnet.Peer]*atomic.Int64{}}
				defer h.users.Wait()
				test(h)
			})
		})
	}
}

type history struct {
	model
	users             sync.WaitGroup
	busy              map[*simnet.Peer]*atomic.Int64 // commands under way
	down              []*simnet.Peer                 // to be started again
	backups           map[*simnet.Peer]simnet.Backup
	folders, contents []string
	acknowledged      atomic.Int64
	badDisks          int
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func (h *history) logf(format string, args ...any) {
	h.T.Log(time.Now().Format("04:05.000"), fmt.Sprintf(format, args...))
}

func (h *history) grow() {
	p := h.Grow(1, home.Settings{
		Zone:  new(pick(h.Random, []string{"", "", "shop", "office"})),
		Slots: new(1 + h.Random.IntN(2)), Memory: pick(h.Random, []int64{jobs.LeastMemory, 4 * jobs.LeastMemory}),
		Cache: pick(h.Random, []*int64{nil, nil, new(int64(100 << 10)), new(int64(0))}),
	})[0]
	h.busy[p] = new(atomic.Int64)
}

func (h *history) run() {
	h.backups, h.folders = map[*simnet.Peer]simnet.Backup{}, []string{"/x", "/y", "/x/sub"}
	for range 4 + h.Random.IntN(5) {
		h.grow()
	}
	lasted := 0
	for range storms {
		h.disaster()
		for range stepsPerStorm {
			if h.Random.IntN(3) == 0 {
				h.fault()
			}
			h.use()
			time.Sleep(time.Duration(h.Random.ExpFloat64() * float64(pick(h.Random, []time.Duration{time.Millisecond, 3 * time.Second}))))
		}
		h.heal()
		h.users.Wait()
		h.heal() // a command may have set off a power cut
		h.Await(time.Minute, h.agree)
		lasted += h.check(pick(h.Random, h.Running()))
		h.awaitPlaced(aSweep, false)
	}
	require.Positive(h.T, lasted)
	require.Greater(h.T, h.acknowledged.Load(), int64(storms*stepsPerStorm/10))

	// In the end no copy is left over, and with no files, nothing at all.
	time.Sleep(h.Pace.Trash)
	h.awaitPlaced(h.Pace.Grace+2*aSweep, true)
	h.check(pick(h.Random, h.Running()))
	h.leavesNothing(h.Pace.Grace + 2*aSweep)
}

// disaster changes a healthy cluster for good. It takes one copy of a block at most.
func (h *history) disaster() {
	p := pick(h.Random, h.Running())
	switch backup, backedUp := h.backups[p]; h.Random.IntN(6) {
	case 0:
		h.logf("%s is replaced", p)
		h.grow()
		p.CutPower()
	case 1:
		h.logf("%s rots", p)
		p.Disk.Rot()
		time.Sleep(h.Pace.RepairAfter + noticing)
	case 2:
		h.logf("%s leaves", p)
		h.grow()
		_, err := tryLeave(p)
		require.NoError(h.T, err)
		p.Stop()
	case 3:
		h.logf("a peer joins")
		h.grow()
	default:
		if backedUp {
			h.logf("%s is restored from a backup", p)
			p.Kill()
			p.Disk.Restore(backup)
			p.Start()
		}
	}
	for _, p := range h.Running() {
		h.backups[p] = p.Disk.Backup()
	}
}

// fault starts, or ends, some trouble that loses nothing that was synced.
func (h *history) fault() {
	running := h.Running()
	if len(running) < 2 {
		h.restart()
		return
	}
	p, other := pick(h.Random, running), pick(h.Random, running)
	type trouble struct {
		name  string
		start func()
	}
	crash := func(end func()) func() {
		return func() {
			if !slices.Contains(h.down, p) {
				h.down = append(h.down, p)
			}
			end()
		}
	}
	var steps atomic.Int64
	step, side := 1+h.Random.Int64N(20), slices.DeleteFunc(slices.Clone(running), func(*simnet.Peer) bool { return h.Random.IntN(2) == 0 })
	t := pick(h.Random, []trouble{
		{"is killed", crash(p.Kill)},
		{"loses power", crash(p.CutPower)},
		{"will lose power in mid-write", crash(func() {
			p.Disk.SetHook(func(op errorfs.Op) error {
				if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && steps.Add(1) == step {
					p.CutPower()
				}
				return nil
			})
		})},
		{"has a failing disk", func() {
			h.badDisks++
			p.Disk.SetHook(failBlocks(func(errorfs.Op) bool { return steps.Add(1)%(step+1) == 0 }))
		}},
		{"has a full disk", func() { h.badDisks++; p.Disk.Fill() }},
		{"freezes", p.Host.Freeze},
		{"is cut off", func() { h.Split(p) }},
		{fmt.Sprint("sees a partition with ", side, " on one side"), func() { h.Split(side...) }},
		{fmt.Sprint("cannot send to ", other), func() { h.Cut(p.Host, other.Host) }},
		{fmt.Sprint("has a bad link to ", other), func() {
			h.SetLink(p.Host, other.Host, fabric.Link{Latency: 150 * time.Millisecond, Bandwidth: 50_000, Loss: 0.1})
		}},
		{"has its clock jump", func() { p.SetClock(time.Unix(step*step*1e7, 0)) }},
		{"sees all that are down start", h.restart},
		{"sees the network heal", h.healNetwork},
		{"sees the network heal", h.healNetwork},
	})
	h.logf("%s %s", p, t.name)
	t.start()
}

func (h *history) restart() {
	h.down = slices.DeleteFunc(h.down, func(p *simnet.Peer) bool {
		if p.Running() {
			return false
		}
		for h.busy[p].Load() > 0 { // its users find out that it has ended
			time.Sleep(time.Second)
		}
		p.Disk.Empty()
		p.Start()
		return true
	})
}

func (h *history) healNetwork() {
	h.Heal()
	for _, p := range h.Running() {
		p.Host.Thaw()
	}
}

func (h *history) heal() {
	h.logf("all heals")
	for _, p := range h.Peers {
		p.Disk.SetHook(nil)
		p.Disk.Empty()
	}
	h.healNetwork()
	h.restart()
	h.down = nil
	h.AwaitMeeting()
}

// use starts a command on some peer.
func (h *history) use() {
	running := h.Running()
	if len(running) == 0 {
		return
	}
	p, c := pick(h.Random, running), h.command()
	h.busy[p].Add(1)
	h.logf("%s: %s", p, c.name)
	h.users.Go(func() {
		defer h.busy[p].Add(-1)
		acknowledged, err := h.do(p, c)
		if h.logf("%s: %s: acknowledged: %t, error: %v", p, c.name, acknowledged, err); acknowledged {
			h.acknowledged.Add(1)
		}
	})
}

func (h *history) command() command {
	folder := pick(h.Random, h.folders)
	file, other := path.Join(folder, pick(h.Random, []string{"a", "b", "c"})), path.Join(pick(h.Random, h.folders[:3]), pick(h.Random, []string{"a", "d"}))
	either, flip := pick(h.Random, []string{file, file, folder}), h.Random.IntN(2) == 0
	copies := 2 + h.Random.IntN(3)
	switch h.Random.IntN(14) {
	case 0, 1:
		return command{name: fmt.Sprint("rm ", either, " skipping the trash: ", flip), removes: []string{either}, clears: true,
			run: func(p *simnet.Peer) (blocks.Written, error) { return tryRemove(p, either, flip) }}
	case 2, 3:
		return command{name: "cp " + file + " " + other, source: file, adds: other, removes: []string{other},
			run: func(p *simnet.Peer) (blocks.Written, error) { return tryCopy(p, file, other, false) }}
	case 4:
		return command{name: "mv " + file + " " + other, source: file, adds: other, removes: []string{file, other}, clears: true,
			run: func(p *simnet.Peer) (blocks.Written, error) { return tryCopy(p, file, other, true) }}
	case 5:
		target := fmt.Sprint("/moved", len(h.folders))
		h.folders = append(h.folders, folder) // a target is used once, so that it is never one to move into
		return command{name: "mv " + folder + " " + target, source: folder, adds: target, removes: []string{folder}, clears: true,
			run: func(p *simnet.Peer) (blocks.Written, error) { return tryCopy(p, folder, target, true) }}
	case 6:
		return command{name: "restore " + either, adds: either, removes: []string{either},
			run: func(p *simnet.Peer) (blocks.Written, error) { return p.Files.Restore(background, selecting(either)) }}
	case 7:
		return command{name: fmt.Sprint("copies ", copies, " ", either), adds: either, removes: []string{either}, run: func(p *simnet.Peer) (blocks.Written, error) {
			return p.Files.SetCopies(background, blocks.Replication{Selection: selecting(either), Copies: copies})
		}}
	case 8:
		broken := io.MultiReader(strings.NewReader(text(h.Random.Int(), 1200<<10)), iotest.ErrReader(errors.New("the source broke")))
		return command{name: "put, which breaks off, " + file, run: func(p *simnet.Peer) (blocks.Written, error) {
			return tryPut(p, file, broken, blocks.Options{BlockSize: 500, Force: true, Resumable: flip})
		}}
	}
	// Files share blocks, as some start as others do.
	content := text(h.Random.Int(), 1+h.Random.IntN(20_000))
	if len(h.contents) > 0 && flip {
		content = pick(h.Random, h.contents) + content[:len(content)%100]
	}
	h.contents = append(h.contents, content)
	return command{name: "put " + file, adds: file, content: content, removes: []string{file}, clears: true, run: func(p *simnet.Peer) (blocks.Written, error) {
		return tryPut(p, file, strings.NewReader(content), blocks.Options{BlockSize: 2000, Copies: copies, Force: true})
	}}
}
