package simnet_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/node/home"
	"github.com/shoalmr/shoal/simnet"
	"github.com/shoalmr/shoal/simnet/fabric"
)

func TestRepairWaitsForALostPeerButNotWithOneCopyLeft(t *testing.T) {
	simulate(t, 0, func(c cluster, _ []*simnet.Peer) {
		c.Pace.RepairAfter = blocks.DefaultPace.RepairAfter
		c.put(c.Grow(6, home.Settings{})[0], "/file", oneBlock)
		holders, others := c.byHolding(c.Peers[0], "/file")
		copiesAfter := func(wait time.Duration) int {
			time.Sleep(wait)
			return c.fewest(others[0], "/file")
		}
		holders[0].CutPower()
		require.Equal(t, 2, copiesAfter(10*time.Minute-noticing))
		require.Equal(t, 3, copiesAfter(2*noticing))

		holders[1].Kill()
		holders[2].Kill()
		require.Equal(t, 1, copiesAfter(time.Minute-noticing))
		require.Equal(t, 3, copiesAfter(2*noticing))
	})
}

func TestANightlySleeperIsRepairedOnceAndTheSurplusGoesInTheEnd(t *testing.T) {
	simulate(t, 4, func(c cluster, p []*simnet.Peer) {
		c.put(p[0], "/file", text(1, 200_000))
		sleep := func() {
			p[3].Host.Freeze()
			time.Sleep(c.Pace.RepairAfter + noticing)
			require.Equal(t, 3, c.fewest(p[0], "/file"))
			p[3].Host.Thaw()
			time.Sleep(c.Pace.Grace / 2)
		}
		sleep()
		repaired := c.blockBytes()
		for range 3 {
			sleep()
			require.Equal(t, repaired, c.blockBytes())
		}
		require.Error(t, c.placed(p[0], true))
		c.awaitPlaced(c.Pace.Grace+aSweep, true)
	})
}

func TestAWriteWithTooFewPeersIsToppedUpAndSpreadsToNewcomers(t *testing.T) {
	simulate(t, 1, func(c cluster, p []*simnet.Peer) {
		require.Equal(t, blocks.Copies{Made: 1, Wanted: 3}, c.put(p[0], "/file", text(1, 200_000)).Copies)
		c.Grow(2, home.Settings{})
		c.awaitPlaced(noticing, true)
		c.Grow(4, home.Settings{})
		c.awaitPlaced(noticing, false)
		c.awaitPlaced(c.Pace.Grace+aSweep, true)
	})
}

func TestOtherHoldersStepInWhenTheNearestDoesNot(t *testing.T) {
	simulate(t, 0, func(c cluster, _ []*simnet.Peer) {
		p := append(c.Grow(1, home.Settings{RepairAfter: new(home.Duration(time.Hour))}), c.Grow(4, home.Settings{})...)
		c.put(p[0], "/file", text(1, 200_000))
		for _, b := range c.blocksOf(p[0], "/file") {
			if nearest := p[0].Peers.View().Nearest(b.ID.Key(), 2); nearest[0] == p[0].ID() {
				c.label(nearest[1:])[0].Kill()
				break
			}
		}
		time.Sleep(c.Pace.RepairAfter + time.Second)
		require.Equal(t, 2, c.fewest(p[0], "/file"), "the nearest holder is still waiting")
		c.awaitPlaced(2*c.Pace.RepairAfter, true)
	})
}

func TestRepairIsThrottled(t *testing.T) {
	simulate(t, 0, func(c cluster, _ []*simnet.Peer) {
		c.Pace.RepairRate = 20_000
		c.putWith(c.Grow(1, home.Settings{})[0], "/file", text(1, 400_000), blocks.Options{BlockSize: 2000, Copies: 2})
		start := time.Now()
		c.Grow(1, home.Settings{})
		c.awaitPlaced(time.Minute, true)
		require.InDelta(t, 20, time.Since(start).Seconds(), 4)
	})
}

func TestComparingInventoriesCostsLittleWhenTheyAgree(t *testing.T) {
	simulate(t, 3, func(c cluster, p []*simnet.Peer) {
		c.putWith(p[0], "/file", text(1, 1<<20), blocks.Options{BlockSize: 50})
		count := len(c.blocksOf(p[0], "/file"))
		require.Greater(t, count, 3000)
		time.Sleep(noticing)
		sentDuring := func(event func()) int64 {
			before := p[0].Host.Sent()
			event()
			time.Sleep(5 * time.Second)
			return p[0].Host.Sent() - before
		}
		idle := sentDuring(func() {})
		require.Less(t, sentDuring(func() { p[1].Kill(); p[1].Start() })-idle, int64(8*count), "a block's name is 32 bytes")
	})
}

func TestTheScrubReplacesRottenCopies(t *testing.T) {
	simulate(t, 3, func(c cluster, p []*simnet.Peer) {
		small, large := text(1, 50_000), text(2, 2<<20)
		c.put(p[0], "/small", small)
		c.putWith(p[0], "/large", large, blocks.Options{})
		require.Equal(t, 2, p[1].Disk.Rot())
		require.Equal(t, 2, p[2].Disk.Rot())
		time.Sleep(c.Pace.RepairAfter + noticing)
		p[0].Kill()
		p[1].Kill()
		c.reads(p[2], "/", large+small)
	})
}

func TestAReadGoesRoundRotAndHasItRepaired(t *testing.T) {
	simulate(t, 0, func(c cluster, _ []*simnet.Peer) {
		c.Pace.RepairAfter = time.Hour // and so is the first scrub
		c.put(c.Grow(4, home.Settings{})[0], "/file", oneBlock)
		holders, others := c.byHolding(c.Peers[0], "/file")
		for _, holder := range holders {
			holder.Disk.Rot()
		}
		_, err := tryRead(others[0], c.blocksOf(others[0], "/file"))
		require.ErrorContains(t, err, "no live peer has a sound copy")
		require.Zero(t, c.fewest(others[0], "/file"), "they have been told")

		holders[0].Disk.Rot() // which undoes it
		c.reads(others[0], "/file", oneBlock)
		health, err := others[0].Files.Check(background, selecting("/"), true)
		require.NoError(t, err)
		require.Zero(t, health.Missing)
		c.awaitPlaced(noticing, true)
	})
}

func TestAReadGoesRoundASlowHolder(t *testing.T) {
	simulate(t, 3, func(c cluster, p []*simnet.Peer) {
		content, reader := text(1, 8<<20), c.Grow(1, home.Settings{Disk: new(int64(0))})[0]
		c.putWith(p[0], "/file", content, blocks.Options{BlockSize: 300_000})
		all := c.blocksOf(reader, "/file")
		for _, slow := range p[:2] {
			c.SetLink(slow.Host, reader.Host, fabric.Link{Latency: time.Millisecond, Bandwidth: 20_000})
		}
		start := time.Now()
		got, err := tryRead(reader, all)
		require.NoError(t, err)
		require.True(t, got == content)
		require.Less(t, time.Since(start), 5*time.Second, "one block from a slow holder takes 15 s")
	})
}

func TestAFailingDiskIsGoneRound(t *testing.T) {
	for _, kind := range []errorfs.OpKind{errorfs.OpMkdirAll, errorfs.OpCreate, errorfs.OpFileWrite, errorfs.OpFileSync, errorfs.OpOpenDir} {
		t.Run(fmt.Sprint("operation ", kind), func(t *testing.T) {
			simulate(t, 4, func(c cluster, p []*simnet.Peer) {
				p[1].Disk.SetHook(failBlocks(func(op errorfs.Op) bool { return op.Kind == kind }))
				require.Equal(t, 3, c.put(p[0], "/file", text(1, 50_000)).Made)
				time.Sleep(time.Minute)
				require.Zero(t, p[1].Disk.BlockBytes())
				require.Equal(t, 3, c.fewest(p[0], "/file"))
				p[1].Disk.SetHook(nil)
				c.awaitPlaced(aSweep, false)
			})
		})
	}
}

func failBlocks(when func(errorfs.Op) bool) simnet.Hook {
	return func(op errorfs.Op) error {
		if strings.Contains(op.Path, "blocks") && op.Kind != errorfs.OpFileClose && when(op) {
			return syscall.EIO
		}
		return nil
	}
}

func TestAPeerKeepsWithinItsLimitAndShedsWhenThatIsLowered(t *testing.T) {
	simulate(t, 4, func(c cluster, p []*simnet.Peer) {
		const limit = 100_000
		small := c.Grow(1, home.Settings{Disk: new(int64(limit))})[0]
		for i := range 10 {
			require.Equal(t, 3, c.put(p[0], fmt.Sprint("/", i), text(i, 50_000)).Made)
			require.LessOrEqual(t, small.Disk.BlockBytes(), int64(limit))
		}
		time.Sleep(c.Pace.Grace + aSweep)
		require.InDelta(t, limit-5000, small.Disk.BlockBytes(), 5000)
		require.Equal(t, 3, c.fewest(p[0], "/"))

		small.Stop()
		small.Settings.Disk = new(int64(limit / 4))
		small.Start()
		for range 30 {
			time.Sleep(time.Second)
			require.Equal(t, 3, c.fewest(p[0], "/"))
		}
		require.LessOrEqual(t, small.Disk.BlockBytes(), int64(limit/4))
	})
}

func TestSurplusCopiesGoAtOnceWhenRoomIsNeeded(t *testing.T) {
	simulate(t, 0, func(c cluster, _ []*simnet.Peer) {
		c.Pace.Grace = time.Hour
		p := c.Grow(3, home.Settings{Disk: new(int64(220_000))})
		c.put(p[0], "/file", text(1, 200_000))
		c.Grow(3, home.Settings{})
		time.Sleep(time.Minute)
		for _, each := range p {
			require.Less(t, each.Disk.BlockBytes(), int64(200_000))
		}
		require.Equal(t, 3, c.fewest(p[0], "/file"))
	})
}

func TestCopiesSpreadOverZonesAndPinnedOnesStayInTheirs(t *testing.T) {
	simulate(t, 0, func(c cluster, _ []*simnet.Peer) {
		shop, office := c.Grow(3, home.Settings{Zone: new("shop")}), c.Grow(3, home.Settings{Zone: new("office")})
		pinned := strings.Repeat("a b\n", 10) + text(1, 50_000)
		c.putWith(office[0], "/pinned", pinned, blocks.Options{BlockSize: 2000, Copies: 2, Zone: "shop"})
		c.put(office[0], "/pinned", pinned+"more")
		shop[0].Kill()
		c.awaitPlaced(c.Pace.RepairAfter+noticing, true)
		shop[1].Kill()
		time.Sleep(c.Pace.RepairAfter + noticing)
		for _, each := range office {
			require.Zero(t, each.Disk.BlockBytes())
		}

		status, err := office[0].Jobs.Submit(background, jobs.Spec{Job: "wordcount", Inputs: []string{"/pinned"}, Output: "/counts"})
		require.NoError(t, err)
		status, err = office[1].Jobs.Status(background, status.ID, time.Minute)
		require.NoError(t, err)
		require.Equal(t, jobs.Done, status.State, status.Error)
		for _, w := range status.Workers {
			require.Equal(t, w.ID == shop[2].ID().String(), w.Maps > 0)
		}

		c.put(office[0], "/spread", text(2, 50_000))
		for _, each := range office {
			each.Kill()
		}
		c.reads(shop[2], "/spread", text(2, 50_000))
	})
}

func TestTheNumberOfCopiesGoesUpAndDown(t *testing.T) {
	simulate(t, 6, func(c cluster, p []*simnet.Peer) {
		c.put(p[0], "/file", text(1, 50_000))
		for _, copies := range []int{5, 1} {
			c.did(p[1].Files.SetCopies(background, blocks.Replication{Selection: selecting("/"), Copies: copies}))
			c.awaitPlaced(noticing, true)
			require.Equal(t, copies, c.fewest(p[0], "/file"))
		}
	})
}

func TestEqualContentIsStoredOnceAndGoesWithItsLastName(t *testing.T) {
	simulate(t, 4, func(c cluster, p []*simnet.Peer) {
		content := text(1, 50_000)
		c.put(p[0], "/a", content)
		once := c.blockBytes()
		require.Zero(t, c.put(p[1], "/b", content).SentBlocks)
		c.did(tryCopy(p[2], "/a", "/c", false))
		c.did(tryCopy(p[3], "/c", "/d", true))
		c.did(tryRemove(p[0], "/a", true))
		c.did(tryRemove(p[0], "/b", false))
		time.Sleep(c.Pace.Trash + noticing)
		require.Equal(t, once, c.blockBytes())
		c.reads(p[1], "/", content)

		c.did(tryRemove(p[0], "/d", false))
		time.Sleep(c.Pace.Trash - time.Second)
		require.Equal(t, once, c.blockBytes())
		c.awaitEmpty(noticing)
		_, err := p[2].Files.Restore(background, selecting("/d"))
		require.True(t, fault.Is(err, fault.NotFound), err)
	})
}

func TestRoomComesBackAfterAnAbandonedWrite(t *testing.T) {
	broken := errors.New("the source broke")
	for name, history := range map[string]struct {
		options     blocks.Options
		breakOff    func(cluster, *stalled)
		kept, until time.Duration
	}{
		"it fails": {breakOff: func(_ cluster, write *stalled) { _, _ = write.end(broken) }},
		"it fails while a holder is away": {until: time.Minute, breakOff: func(c cluster, write *stalled) {
			c.Split(c.Peers[1])
			_, _ = write.end(broken)
			c.Heal()
		}},
		"its peer restarts": {until: noticing, breakOff: func(c cluster, _ *stalled) { c.Peers[0].CutPower(); c.Peers[0].Start() }},
		"its peer never returns": {
			kept: simnet.Pace.Grace - noticing, until: 2 * noticing, breakOff: func(c cluster, _ *stalled) { c.Peers[0].CutPower() },
		},
		"it could be resumed": {
			options: blocks.Options{Resumable: true}, kept: simnet.Pace.Trash - noticing, until: 2 * noticing,
			breakOff: func(_ cluster, write *stalled) { _, _ = write.end(broken) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, func(c cluster, p []*simnet.Peer) {
				write := c.stall(p[0], "/file", history.options)
				history.breakOff(c, write)
				if time.Sleep(history.kept); history.kept > 0 {
					require.Positive(t, p[1].Disk.BlockBytes())
				}
				c.awaitEmpty(history.until)
				require.Empty(t, c.paths(p[1]))
			})
		})
	}
}

func TestASlowWriteKeepsItsBlocksAndOneThatSleptTooLongFails(t *testing.T) {
	simulate(t, 3, func(c cluster, p []*simnet.Peer) {
		writer := c.Grow(1, home.Settings{Disk: new(int64(0))})[0]
		write := c.stall(writer, "/slept", blocks.Options{})
		writer.Host.Freeze()
		c.awaitEmpty(c.Pace.Grace + 2*noticing)
		writer.Host.Thaw()
		c.AwaitMeeting()
		_, err := write.end(nil)
		require.Error(t, err)

		write = c.stall(writer, "/slow", blocks.Options{})
		time.Sleep(2 * c.Pace.Grace)
		require.Equal(t, 3, c.did(write.end(nil)).Made)
		c.reads(p[0], "/", write.content)
	})
}

func tryLeave(p *simnet.Peer) (blocks.Left, error) {
	return p.Files.Leave(background, func(blocks.Left) {})
}

func TestPeersThatLeaveTogetherLeaveEverythingSafe(t *testing.T) {
	simulate(t, 5, func(c cluster, p []*simnet.Peer) {
		lone, usual := text(1, 100_000), text(2, 100_000)
		c.putWith(p[0], "/lone", lone, blocks.Options{BlockSize: 2000, Copies: 1})
		c.put(p[0], "/usual", usual)
		var leaving sync.WaitGroup
		for _, each := range p[:3] {
			leaving.Go(func() {
				_, err := tryLeave(each)
				assert.NoError(t, err)
				assert.Zero(t, each.Disk.BlockBytes())
				each.Kill()
			})
		}
		leaving.Wait()
		c.reads(p[3], "/", lone+usual)
		require.Equal(t, 2, c.fewest(p[3], "/usual"))
		require.False(t, p[3].Peers.CutOff(), "those that have left are not missed")

		p[0].Start()
		c.awaitPlaced(time.Minute, false)
		require.Equal(t, 3, c.fewest(p[3], "/usual"))
	})
}

func TestAPeerStaysIfItsBlocksWouldNotBeSafe(t *testing.T) {
	simulate(t, 1, func(c cluster, p []*simnet.Peer) {
		content := text(1, 100_000)
		c.putWith(p[0], "/file", content, blocks.Options{BlockSize: 2000, Copies: 1})
		_, err := tryLeave(p[0])
		require.ErrorContains(t, err, "no other member is up")

		small := c.Grow(1, home.Settings{Disk: new(int64(30_000))})[0]
		_, err = tryLeave(p[0])
		require.ErrorContains(t, err, "so it stays: no live peer has room")
		c.reads(small, "/file", content)
		c.put(small, "/more", text(2, 50_000))
		require.True(t, slices.Contains(c.holders(small, c.blocksOf(small, "/more"))[0], p[0].ID()), "it takes blocks again")
	})
}

func TestRepairGoesRoundAPeerThatAnswersOnlyProbes(t *testing.T) {
	simulate(t, 5, func(c cluster, p []*simnet.Peer) {
		c.put(p[0], "/file", text(1, 100_000))
		time.Sleep(noticing)
		// With no room for its index, it cannot take the ledger that comes before blocks.
		p[4].Disk.Fill()
		c.put(p[0], "/spends the reserve", "a")
		p[4].Disk.Fill()
		c.put(p[0], "/does not fit", "b")
		p[3].Kill()
		time.Sleep(3*c.Pace.RepairAfter + noticing)
		require.Equal(t, 3, c.fewest(p[0], "/file"))
	})
}

func TestAFullPeerReplacesItsRottenCopy(t *testing.T) {
	simulate(t, 0, func(c cluster, _ []*simnet.Peer) {
		p, content := c.Grow(2, home.Settings{Disk: new(int64(51_500))}), text(1, 50_000)
		require.Equal(t, 2, c.putWith(p[0], "/file", content, blocks.Options{}).Made)
		p[1].Disk.Rot()
		time.Sleep(c.Pace.RepairAfter + noticing)
		require.Less(t, p[1].Disk.BlockBytes(), int64(51_500))
		p[0].Kill()
		c.reads(p[1], "/file", content)
	})
}

func TestChangingCopiesNeverUndoesAWriteThatCameMeanwhile(t *testing.T) {
	simulate(t, 2, func(c cluster, p []*simnet.Peer) {
		// Each change of policy makes the command ask the holders, which takes time.
		for i := range 6 {
			c.putWith(p[0], fmt.Sprint("/d/", i), text(i, 100), blocks.Options{Zone: p[i%2].ID().String()})
		}
		var writing sync.WaitGroup
		writing.Go(func() {
			time.Sleep(time.Millisecond)
			_, err := tryPut(p[0], "/d/5", strings.NewReader(""), inBlocks)
			assert.NoError(t, err)
		})
		_, err := p[0].Files.SetCopies(background, blocks.Replication{Selection: selecting("/d"), Copies: 1})
		writing.Wait()
		require.ErrorContains(t, err, "shoal:/d/5 was changed meanwhile")
		c.reads(p[1], "/d/5", "")
	})
}

func TestRestoreMergesIntoAPlainFolderAndDisplacesOneForAFile(t *testing.T) {
	simulate(t, 1, func(c cluster, p []*simnet.Peer) {
		restore := func(path string) { c.did(p[0].Files.Restore(background, selecting(path))) }
		c.put(p[0], "/out", "file")
		c.did(p[0].Files.Put(background, inBlocks, func(w *blocks.Write) error {
			return errors.Join(w.AddOutput("/out"),
				w.AddFile("/out/0", blocks.Content{Reader: strings.NewReader("a")}), w.AddFile("/out/1", blocks.Content{Reader: strings.NewReader("b")}))
		}))
		restore("/out")
		c.reads(p[0], "/out", "file")
		restore("/out")
		c.reads(p[0], "/out", "ab")

		c.did(tryRemove(p[0], "/out", false))
		restore("/out/0")
		restore("/out")
		c.reads(p[0], "/out", "ab")
	})
}

func TestAPeerThatLostItsIndexKeepsItsBlocksUntilItHasHeardFromEveryone(t *testing.T) {
	simulate(t, 1, func(c cluster, p []*simnet.Peer) {
		empty, content := p[0].Disk.Backup(), text(1, 50_000)
		other := c.Grow(1, home.Settings{Disk: new(int64(0))})[0]
		c.put(other, "/file", content)
		other.Stop()
		p[0].Stop()
		p[0].Disk.RestoreIndex(empty)
		p[0].Start()
		time.Sleep(c.Pace.Grace - noticing)
		other.Start()
		time.Sleep(c.Pace.Grace)
		c.reads(other, "/file", content)
	})
}

func TestAPeerCanLeaveWithBlocksOfAWriteThatOthersKnowWasAbandoned(t *testing.T) {
	simulate(t, 3, func(c cluster, p []*simnet.Peer) {
		write := c.stall(p[0], "/file", blocks.Options{})
		c.put(p[0], "/kept", oneBlock)
		p[1].Stop()
		_, _ = write.end(errors.New("the source broke"))
		p[0].Stop() // so that nobody can tell it
		p[1].Start()
		_, err := tryLeave(p[1])
		require.NoError(t, err)
		c.reads(p[2], "/kept", oneBlock)
	})
}
