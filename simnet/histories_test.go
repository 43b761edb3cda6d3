package simnet_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/dht"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/node/home"
	"github.com/shoalmr/shoal/simnet"
)

// These histories each break a naive design of storage.

const (
	// noticing is ample time to find that a peer is lost.
	noticing = 10 * time.Second
	// aSweep is ample time for the next periodic sweep.
	aSweep = 3 * time.Minute
)

var oneBlock = text(1, 500)

func TestF1ACutOffCopyOfARemovedFileFailsOrIsWhole(t *testing.T) {
	simulate(t, 6, func(c cluster, p []*simnet.Peer) {
		c.put(p[0], "/a", oneBlock)
		holders, others := c.byHolding(p[0], "/a")
		time.Sleep(time.Second)
		c.Split(holders[0])
		c.Split(others[0])
		c.did(tryRemove(others[1], "/a", false))
		require.Equal(t, 1, c.did(tryCopy(holders[0], "/a", "/b", false)).Made)
		_, err := tryCopy(others[0], "/a", "/c", false)
		require.ErrorContains(t, err, "no live peer has block")

		time.Sleep(2 * c.Pace.Trash)
		require.Zero(t, holders[1].Disk.BlockBytes())
		c.Heal()
		c.AwaitMeeting()
		c.awaitPlaced(aSweep, false)
		for _, reader := range p {
			require.Equal(t, []string{"/b"}, c.paths(reader))
			c.reads(reader, "/b", oneBlock)
		}
	})
}

func TestF2ReasonsToKeepABlockMoveBeforeACopyGoes(t *testing.T) {
	simulate(t, 6, func(c cluster, p []*simnet.Peer) {
		c.put(p[0], "/first", oneBlock)
		old, newer := c.byHolding(p[0], "/first")
		// While the old holders are away, only they hear of the second file.
		c.Split(old[0], old[1])
		c.did(tryCopy(old[0], "/first", "/second", false))
		c.Await(aSweep, func() error { return c.placed(newer[0], false) })
		c.did(tryRemove(newer[0], "/first", false))
		c.Heal()
		c.AwaitMeeting()
		// One of them now has to drop its copy.
		old[0].Stop()
		old[0].Settings.Disk = new(int64(0))
		old[0].Start()
		time.Sleep(2 * c.Pace.Trash)
		require.Zero(t, old[0].Disk.BlockBytes())
		old[1].Kill()
		old[2].Kill()
		c.reads(newer[1], "/second", oneBlock)
		require.Equal(t, []string{"/second"}, c.paths(newer[1]))
	})
}

func TestF3ANameInTheLedgerCommitsCopiesMadeMidWrite(t *testing.T) {
	simulate(t, 6, func(c cluster, p []*simnet.Peer) {
		write := c.stall(p[0], "/file", blocks.Options{})
		// With these two away, repair copies the unfinished file's blocks to the rest.
		before := c.blockBytes()
		lost := slices.SortedFunc(slices.Values(p[1:]), func(a, b *simnet.Peer) int { return int(b.Disk.BlockBytes() - a.Disk.BlockBytes()) })[:2]
		c.Split(lost...)
		time.Sleep(c.Pace.RepairAfter + noticing)
		require.Greater(t, c.blockBytes(), before)
		c.Heal()
		c.AwaitMeeting()
		require.Equal(t, 3, c.did(write.end(nil)).Made)

		time.Sleep(2 * time.Second)
		p[0].Kill()
		lost[0].Kill()
		time.Sleep(c.Pace.RepairAfter + noticing)
		lost[1].Kill()
		time.Sleep(2 * c.Pace.Grace)
		for _, reader := range c.Running() {
			c.reads(reader, "/file", write.content)
		}
		require.Equal(t, 3, c.fewest(c.Running()[0], "/file"))
	})
}

func TestF4NoClockEndsAWaitEarly(t *testing.T) {
	simulate(t, 3, func(c cluster, p []*simnet.Peer) {
		restart := func(clock time.Time, after time.Duration) {
			for _, each := range p {
				each.Stop()
			}
			time.Sleep(after)
			for _, each := range p {
				each.SetClock(clock)
				each.Start()
			}
			c.AwaitMeeting()
		}
		restart(time.Unix(0, 0), 0)
		c.put(p[0], "/a", oneBlock)
		c.did(tryRemove(p[1], "/a", false))
		for _, each := range p {
			each.SetClock(time.Now())
		}
		time.Sleep(c.Pace.Trash / 3)
		restart(time.Now().AddDate(1, 0, 0), 365*24*time.Hour)
		time.Sleep(c.Pace.Trash / 3)
		c.did(p[2].Files.Restore(background, selecting("/a")))
		c.reads(p[0], "/a", oneBlock)

		// Nor does a clock that goes back keep one from ending.
		c.did(tryRemove(p[1], "/a", false))
		restart(time.Unix(0, 0), 0)
		c.awaitEmpty(c.Pace.Trash + noticing)
	})
}

func TestF5AFartherHolderKeepsItsCopyInPeace(t *testing.T) {
	simulate(t, 0, func(c cluster, _ []*simnet.Peer) {
		shop, office := c.Grow(4, home.Settings{Zone: new("shop")}), c.Grow(1, home.Settings{Zone: new("office")})[0]
		for range 3 {
			_, err := c.Join(member.Volunteer, home.Settings{})
			require.NoError(t, err)
		}
		c.AwaitMeeting()
		c.put(shop[0], "/file", text(1, 200_000))
		all, farther := c.blocksOf(office, "/file"), 0
		for i, holders := range c.holders(office, all) {
			require.Contains(t, holders, office.ID())
			if !slices.Contains(office.Peers.View().Nearest(all[i].ID.Key(), 3), office.ID()) {
				farther++
			}
		}
		require.Positive(t, farther)

		var changes atomic.Int64
		for _, each := range c.Peers {
			each.Disk.SetHook(func(op errorfs.Op) error {
				if strings.Contains(op.Path, "blocks") && op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpFileClose {
					changes.Add(1)
				}
				return nil
			})
		}
		time.Sleep(c.Pace.Grace + aSweep)
		require.Zero(t, changes.Load())
		require.NoError(t, c.placed(office, true))
	})
}

func TestF6APeerFromAnOldBackupIsFilledAndBringsNothingBack(t *testing.T) {
	simulate(t, 3, func(c cluster, p []*simnet.Peer) {
		c.put(p[0], "/deleted", text(1, 50_000))
		c.put(p[0], "/kept", text(2, 50_000))
		backup := p[2].Disk.Backup()
		c.did(tryRemove(p[0], "/deleted", true))
		c.put(p[2], "/newer", text(3, 50_000))
		time.Sleep(noticing)

		p[2].Kill()
		p[2].Disk.Restore(backup)
		p[2].Start()
		c.awaitPlaced(c.Pace.RepairAfter/2, true)
		time.Sleep(noticing)
		require.InEpsilon(t, p[0].Disk.BlockBytes(), p[2].Disk.BlockBytes(), 0.01)
		require.Empty(t, p[2].Stopping(), "it is not its own twin")
		require.Equal(t, []string{"/kept", "/newer"}, c.paths(p[0]))
		p[0].Kill()
		p[1].Kill()
		require.Equal(t, []string{"/kept", "/newer"}, c.paths(p[2]))
		c.reads(p[2], "/newer", text(3, 50_000))
	})
}

func TestF7AClonedPeerIsReportedAndCountsOnce(t *testing.T) {
	simulate(t, 2, func(c cluster, p []*simnet.Peer) {
		c.put(p[0], "/before", oneBlock)
		twin := p[1].Clone()
		require.LessOrEqual(t, c.put(p[0], "/during", text(2, 500)).Made, 2)
		require.Equal(t, 2, c.fewest(p[0], "/before"))

		time.Sleep(noticing)
		require.Empty(t, p[1].Stopping())
		require.Len(t, twin.Stopping(), 1)
		require.ErrorIs(t, <-twin.Stopping(), dht.ErrTwin)
		twin.Stop()
		c.awaitPlaced(aSweep, true)
		p[0].Kill()
		c.reads(p[1], "/during", text(2, 500))
	})
}

func TestF8ANameIsAsDurableAsTheCopiesReported(t *testing.T) {
	for name, history := range map[string]struct {
		writerHolds bool
		outage      time.Duration
		copies      int
	}{
		"the writer is a holder": {true, 15 * time.Second, 1},
		"the outage is short":    {false, 15 * time.Second, 1},
		"the outage is long":     {false, time.Minute, 0},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 2, func(c cluster, p []*simnet.Peer) {
				var settings home.Settings
				if !history.writerHolds {
					settings.Disk = new(int64(0))
				}
				writer := c.Grow(1, settings)[0]
				time.Sleep(noticing)
				// The outage begins as the name reaches the writer's own disk.
				var once sync.Once
				written, err := writer.Files.Put(background, inBlocks, func(w *blocks.Write) error {
					writer.Disk.SetHook(func(op errorfs.Op) error {
						if committed, _ := writer.Peers.Ledger().Sums(member.Member); op.Kind == errorfs.OpFileSyncData && len(committed) > 1 {
							once.Do(func() {
								c.Split(writer)
								time.AfterFunc(history.outage, c.Heal)
							})
						}
						return nil
					})
					return w.AddFile("/file", blocks.Content{Reader: strings.NewReader(oneBlock)})
				})
				switch {
				case history.copies == 0:
					require.ErrorContains(t, err, "may or may not last")
					writer.CutPower()
					time.Sleep(2 * c.Pace.Grace)
					writer.Start()
					c.AwaitMeeting()
					c.reads(writer, "/file", oneBlock)
				case history.writerHolds:
					require.NoError(t, err)
					require.Equal(t, 1, written.Made, "the others have the block, but not its name")
				default:
					require.NoError(t, err)
					writer.CutPower()
					time.Sleep(2 * c.Pace.Grace)
					c.reads(p[0], "/file", oneBlock)
				}
			})
		})
	}
}

func TestF9BothSidesOfAPartitionKeepTheirWrites(t *testing.T) {
	simulate(t, 6, func(c cluster, p []*simnet.Peer) {
		c.put(p[0], "/twice", "old")
		c.put(p[0], "/folder/removed", "older")
		time.Sleep(time.Second)
		c.Split(p[:3]...)
		c.put(p[0], "/twice", "left")
		c.put(p[3], "/twice", "right")
		c.did(tryRemove(p[1], "/folder", true))
		c.put(p[4], "/folder/removed", "replaced")
		time.Sleep(2 * c.Pace.Trash)
		c.Heal()
		c.AwaitMeeting()
		time.Sleep(2 * c.Pace.Trash)

		paths := c.paths(p[0])
		require.Regexp(t, `^/folder/removed /twice /twice\.conflict-[0-9a-f]{8}$`, strings.Join(paths, " "))
		all, err := tryRead(p[0], c.blocksOf(p[0], "/"))
		require.NoError(t, err)
		require.Contains(t, []string{"replacedleftright", "replacedrightleft"}, all)
		for _, reader := range p {
			require.Equal(t, paths, c.paths(reader))
			c.reads(reader, "/", all)
		}
	})
}

func TestF10AFullDiskIsGoneRoundAndCanBeFreed(t *testing.T) {
	simulate(t, 4, func(c cluster, p []*simnet.Peer) {
		large := text(1, 2<<20)
		c.putWith(p[0], "/large", large, blocks.Options{Copies: 4})
		p[0].Disk.Fill()
		require.Equal(t, 3, c.put(p[0], "/elsewhere", text(2, 50_000)).Made)
		for _, holders := range c.holders(p[1], c.blocksOf(p[1], "/elsewhere")) {
			require.NotContains(t, holders, p[0].ID())
		}

		for _, each := range p[1:] {
			each.Disk.Fill()
		}
		before := c.blockBytes()
		_, err := tryPut(p[1], "/large", strings.NewReader(text(3, 50_000)), inBlocks)
		require.ErrorContains(t, err, "no live peer has room")
		require.True(t, fault.Is(err, fault.Full))
		require.Equal(t, before, c.blockBytes())
		c.reads(p[2], "/large", large)

		p[3].Stop()
		p[3].Disk.Fill() // it has taken the room that was set aside, too
		p[3].Start()
		c.AwaitMeeting()
		c.did(tryRemove(p[3], "/large", true))
		time.Sleep(time.Second)
		require.Less(t, c.blockBytes(), before-4*int64(len(large)))
	})
}

func TestF11PowerFailsAtEachStepOfAWrite(t *testing.T) {
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size, " peers"), func(t *testing.T) {
			simulate(t, size, func(c cluster, p []*simnet.Peer) {
				have := map[string]string{"/a": text(1, 5000), "/b": text(2, 5000)}
				c.put(p[0], "/a", have["/a"])
				c.put(p[0], "/b", have["/b"])
				for step, cut := int64(1), true; cut; step++ {
					// Every peer loses power at once, at the cluster's next step on any disk.
					var steps atomic.Int64
					cutAll := func() {
						for _, each := range p {
							each.CutPower()
						}
					}
					for _, each := range p {
						each.Disk.SetHook(func(op errorfs.Op) error {
							if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && steps.Add(1) == step {
								cutAll()
							}
							return nil
						})
					}
					next := map[string]string{"/a": text(int(10+2*step), 5000), "/b": text(int(11+2*step), 5000)}
					_, err := p[0].Files.Put(background, inBlocks, func(w *blocks.Write) error {
						if err := w.AddFile("/a", blocks.Content{Reader: strings.NewReader(next["/a"])}); err != nil {
							return err
						}
						return w.AddFile("/b", blocks.Content{Reader: strings.NewReader(next["/b"])})
					})
					cut = steps.Load() >= step
					cutAll()
					for _, each := range p {
						each.Start()
					}
					c.AwaitMeeting()

					got, failure := tryRead(p[0], c.blocksOf(p[0], "/"))
					require.NoError(t, failure, "step %d", step)
					if err == nil && !cut || got != have["/a"]+have["/b"] {
						have = next
					}
					require.True(t, got == have["/a"]+have["/b"], "step %d", step)
					require.True(t, cut || step > 5 && err == nil, "step %d: %v", step, err)
				}
				c.did(tryRemove(p[0], "/a", true))
				c.did(tryRemove(p[0], "/b", true))
				c.awaitEmpty(c.Pace.Grace + aSweep)
			})
		})
	}
}

// A crowd of 200 takes two minutes and 5 GB.
var crowd = flag.Int("crowd", 20, "how many peers join at once")

func TestF12ACrowdJoinsAtOnce(t *testing.T) {
	simulate(t, 0, func(c cluster, _ []*simnet.Peer) {
		const moveRate = 2000
		c.Pace.BalanceRate = moveRate
		p := c.Grow(3, home.Settings{})
		whole, short := text(1, 400_000), text(2, 100_000)
		c.put(p[0], "/whole", whole)
		c.putWith(p[0], "/short", short, blocks.Options{BlockSize: 2000, Copies: 4})

		start, before := time.Now(), c.blockBytes()
		var joins sync.WaitGroup
		for range *crowd {
			joins.Go(func() {
				_, err := c.Join(member.Member, home.Settings{})
				assert.NoError(t, err)
			})
		}
		c.reads(p[1], "/", short+whole)
		joins.Wait()
		last := c.Peers[len(c.Peers)-1]
		c.Await(noticing, func() error {
			if copies := c.fewest(p[0], "/short"); copies < 4 {
				return fmt.Errorf("/short has %d copies", copies)
			}
			return nil
		})
		c.reads(last, "/", short+whole)

		// Repair has put /short on up to four newcomers. All else is moved, slowly.
		moved, allowed := c.blockBytes()-before-4*int64(len(short))*11/10, int64(time.Since(start).Seconds()+2)*moveRate*3
		require.Less(t, moved, allowed)
		require.Less(t, allowed, int64(len(whole)), "the test would not notice a missing throttle")
	})
}

func TestF13TwoPeersThatEachSeeThemselvesAsSurplusLeaveEnough(t *testing.T) {
	simulate(t, 0, func(c cluster, _ []*simnet.Peer) {
		// Each is over its limit and, seeing the other's copy, takes its own for the spare one.
		roomy := c.Grow(2, home.Settings{})
		content := text(1, 100_000)
		c.putWith(roomy[0], "/file", content, blocks.Options{BlockSize: 2000, Copies: 2})
		c.did(roomy[0].Files.SetCopies(background, blocks.Replication{Selection: selecting("/file"), Copies: 1}))
		for _, each := range roomy {
			each.Kill()
			each.Settings.Disk = new(int64(1))
		}
		var starts sync.WaitGroup
		for _, each := range roomy {
			starts.Go(each.Start)
		}
		starts.Wait()
		c.AwaitMeeting()
		for range 60 {
			time.Sleep(time.Second)
			require.Positive(t, c.fewest(roomy[0], "/file"))
		}
		c.reads(roomy[1], "/file", content)
	})
}

func TestF13PeersWithOneWayLinksLeaveEnoughCopies(t *testing.T) {
	simulate(t, 5, func(c cluster, p []*simnet.Peer) {
		c.putWith(p[0], "/file", text(1, 100_000), blocks.Options{BlockSize: 2000, Copies: 5})
		c.Cut(p[0].Host, p[1].Host)
		c.Cut(p[2].Host, p[3].Host)
		time.Sleep(c.Pace.RepairAfter + noticing)
		c.did(p[4].Files.SetCopies(background, blocks.Replication{Selection: selecting("/file"), Copies: 3}))
		for start := time.Now(); time.Since(start) < c.Pace.Grace+aSweep; time.Sleep(5 * time.Second) {
			require.GreaterOrEqual(t, c.fewest(p[4], "/file"), 3)
		}
		c.Heal()
		c.AwaitMeeting()
		c.awaitPlaced(c.Pace.Grace+aSweep, true)
	})
}

func TestF14AFileThatHasLostABlockFailsSoonAndIsNamed(t *testing.T) {
	simulate(t, 6, func(c cluster, p []*simnet.Peer) {
		content := text(1, 50_000)
		c.put(p[0], "/file", content)
		all := c.blocksOf(p[0], "/file")
		last := c.holders(p[0], all)[len(all)-1]
		for _, holder := range c.label(last) {
			holder.CutPower()
		}
		reader, start := c.Running()[0], time.Now()
		got, err := tryRead(reader, all)
		require.ErrorContains(t, err, "no live peer has a sound copy")
		require.Less(t, time.Since(start), noticing)
		require.True(t, strings.HasPrefix(content, got))

		health, err := reader.Files.Check(background, selecting("/"), false)
		require.NoError(t, err)
		require.Positive(t, health.Missing)
		require.Equal(t, []string{"/file"}, health.Damaged)
	})
}
