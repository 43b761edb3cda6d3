package simnet_test

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/node/home"
	"github.com/shoalmr/shoal/simnet"
)

const firstLine = "line000000 a000 b00"

func reducesDone(n int) func(jobs.Status) bool {
	return func(s jobs.Status) bool { return s.Stages[len(s.Stages)-1].Done >= n }
}

func TestJ1ARandomMapRunsAgainAfterAReducerHasFinished(t *testing.T) {
	simulateJobs(t, 5, func(w *workshop, p []*simnet.Peer) {
		input, spec := w.input(p[0], 200), job("scatter", 20)
		status := w.until(p[0], w.submit(p[0], spec).ID, reducesDone(1))
		coordinator, others := w.roles(status)
		slices.MaxFunc(others, func(a, b *simnet.Peer) int { return workOf(status, a).Maps - workOf(status, b).Maps }).Kill()
		w.done(coordinator, status.ID, spec, input)
		require.Contains(t, w.log(coordinator, status.ID, true), "gave other output when it ran again")
	})
}

func TestJ2AMapAndItsBackupBothEndUnderANewCoordinator(t *testing.T) {
	simulateJobs(t, 5, func(w *workshop, p []*simnet.Peer) {
		input, spec := w.input(p[0], 200), job("scatter", 10)
		var stalled atomic.Int32
		var runners [2]atomic.Pointer[simnet.Peer]
		release := make(chan struct{})
		w.before(func(s step) error {
			if s.round == 0 && s.record == firstLine {
				if n := stalled.Add(1); n <= 2 {
					runners[n-1].Store(s.peer)
					<-release
				}
			}
			return nil
		})
		status := w.until(p[0], w.submit(p[0], spec).ID, func(jobs.Status) bool { return stalled.Load() == 2 })
		coordinator, others := w.roles(status)
		w.Split(coordinator) // both attempts end with nobody to choose between them
		close(release)
		status = w.done(others[0], status.ID, spec, input)
		require.NotEqual(t, runners[0].Load(), runners[1].Load())
		require.Positive(t, status.Takeovers)
	})
}

func TestJ3AStalledAttemptResumesAfterItsBackupHasWon(t *testing.T) {
	simulateJobs(t, 4, func(w *workshop, p []*simnet.Peer) {
		input, spec := w.input(p[0], 200), job("scatter", 8)
		var taken [2]atomic.Int32
		release := make(chan struct{})
		w.before(func(s step) error { // a map and a reduce stall, each after some records
			if taken[s.round].Add(1) == 25 {
				<-release
			}
			return nil
		})
		status := w.run(p[0], spec, input)
		close(release)
		time.Sleep(time.Minute)
		require.Equal(t, 2, min(strings.Count(w.log(p[0], status.ID, true), "runs it too"), 2))
		require.Len(t, w.paths(p[1]), 1+8+1)
		w.wrote(p[1], "/out", spec, input)
		w.leavesNothing(time.Minute)
	})
}

func TestJ4ASleeperDoesNotBringAJobBack(t *testing.T) {
	for name, cancelled := range map[string]bool{"that was done": false, "that was cancelled": true} {
		t.Run(name, func(t *testing.T) {
			simulateJobs(t, 3, func(w *workshop, p []*simnet.Peer) { // so that the sleeper has all of the input
				input, spec := w.input(p[0], 200), job("scatter", 3)
				w.put(p[0], "/out/old", "old")
				spec.Force = true
				status := w.midway(p[0], w.submit(p[0], spec).ID, 0.2)
				sleeper, others := w.roles(status)
				sleeper.CutPower()
				if cancelled {
					status, _ = others[0].Jobs.Cancel(background, status.ID)
					require.Equal(t, jobs.Cancelled, status.State)
				} else {
					status = w.done(others[0], status.ID, spec, input)
				}
				w.did(tryRemove(others[0], "/out", true))
				w.put(others[0], "/out/new", "new")
				time.Sleep(w.Pace.Grace)

				for _, other := range others { // it wakes with nobody to ask
					other.Host.Freeze()
				}
				sleeper.SetClock(time.Now().Add(3 * 7 * 24 * time.Hour))
				sleeper.Start()
				time.Sleep(3 * time.Minute)
				for _, other := range others {
					other.Host.Thaw()
				}
				w.AwaitMeeting()
				time.Sleep(time.Minute)
				for _, one := range p {
					require.Equal(t, []string{"/in", "/out/new"}, w.paths(one))
					require.Equal(t, status.State, w.end(one, status.ID).State)
				}
			})
		})
	}
}

func TestJ4ForceReplacesOnlyWhatWasThereAtSubmission(t *testing.T) {
	simulateJobs(t, 3, func(w *workshop, p []*simnet.Peer) {
		w.input(p[0], 100)
		w.put(p[0], "/out", "old")
		spec := job("count", 2)
		spec.Force = true
		id := w.submit(p[0], spec).ID
		w.put(p[1], "/out", "newer")
		require.Equal(t, jobs.Done, w.end(p[0], id).State)
		require.Regexp(t, `^/in /out /out\.conflict-\w+$`, strings.Join(w.topLevel(p[2]), " "))
		w.reads(p[2], "/out", "newer")
	})
}

func TestJ5ADeputyThatAloneCannotHearTheCoordinatorStartsNoDuel(t *testing.T) {
	simulateJobs(t, 5, func(w *workshop, p []*simnet.Peer) {
		input, spec := w.input(p[0], 1500), job("count", 5)
		status := w.midway(p[0], w.submit(p[0], spec).ID, 0.1)
		a, others := w.roles(status)
		w.Cut(a.Host, others[0].Host)
		status = w.done(others[0], status.ID, spec, input)
		require.Equal(t, a.ID().String(), status.Coordinator)
		require.Zero(t, status.Takeovers)
	})
}

func TestJ5TwoHalvesWithOneMemberBetweenThemStartNoDuel(t *testing.T) {
	for name, c := range map[string]struct{ half, slots int }{"a worker": {2, 1}, "with no slots": {1, 0}} {
		t.Run(name, func(t *testing.T) {
			simulateJobs(t, 2*c.half, func(w *workshop, p []*simnet.Peer) {
				between := w.Grow(1, home.Settings{Slots: &c.slots})[0]
				input, spec := w.input(p[0], 1000), job("count", 1)
				id := w.midway(p[0], w.submit(p[0], spec).ID, 0.1).ID
				for _, here := range p[:c.half] {
					for _, there := range p[c.half:] {
						w.Cut(here.Host, there.Host)
					}
				}
				require.LessOrEqual(t, w.done(between, id, spec, input).Takeovers, 1)
			})
		})
	}
}

func TestJ5HalvesJoinedByOneLinkDoNotTradeAJobForEver(t *testing.T) {
	simulateJobs(t, 4, func(w *workshop, p []*simnet.Peer) {
		w.putWith(p[0], "/in", numbered(1000), blocks.Options{Copies: 1, BlockSize: 10 * lineBytes})
		spec := job("count", 1)
		spec.WaitSeconds = new(30.0)
		status := w.submit(p[0], spec)
		a, others := w.roles(status)
		w.Cut(a.Host, others[1].Host)
		w.Cut(a.Host, others[2].Host)
		w.Cut(others[0].Host, others[2].Host)
		require.Less(t, w.end(others[0], status.ID).Takeovers, 20)
	})
}

func TestJ6BothSidesOfAPartitionFinish(t *testing.T) {
	for name, outputs := range map[string]int{"count": 1, "scatter": 2} {
		t.Run(name, func(t *testing.T) {
			simulateJobs(t, 4, func(w *workshop, p []*simnet.Peer) { // any two have a copy of every block
				input, spec := w.input(p[0], 300), job(name, 3)
				status := w.midway(p[0], w.submit(p[0], spec).ID, 0.3)
				w.Split(p[0], p[1])
				here, there := w.done(p[0], status.ID, spec, input), w.done(p[2], status.ID, spec, input)
				require.NotEqual(t, here.Coordinator, there.Coordinator)
				w.Heal()
				w.AwaitMeeting()
				for _, one := range p {
					folders := w.topLevel(one)[1:]
					require.Len(t, folders, outputs)
					for _, folder := range folders {
						w.wrote(one, folder, spec, input)
					}
				}
				w.leavesNothing(time.Minute)
			})
		})
	}
}

func TestJ7ALongRandomChainEndsThoughAPeerIsLostAgainAndAgain(t *testing.T) {
	simulateJobs(t, 6, func(w *workshop, p []*simnet.Peer) {
		const rounds, roundTime = 10, 5 * time.Second
		input, spec := w.input(p[0], 300), job("scatter", 6)
		spec.Params["rounds"] = "10"
		status, losses := w.submit(p[0], spec), 0
		for ; status.State == jobs.Running; losses++ { // too often for a run from the start ever to end
			require.Less(t, losses, 3*rounds, w.log(p[0], status.ID, true))
			victim := p[1+losses%5]
			time.Sleep(2 * roundTime)
			victim.Kill()
			time.Sleep(time.Second)
			victim.Start()
			status = w.until(p[0], status.ID, func(jobs.Status) bool { return true })
		}
		w.done(p[0], status.ID, spec, input)
		require.Greater(t, losses, rounds/2)
		require.LessOrEqual(t, slices.Max(w.timesMapped()), 3)
		w.leavesNothing(2 * time.Minute)
	})
}

func TestJ8AReducerCannotReachAMapperThatTheCoordinatorCan(t *testing.T) {
	simulateJobs(t, 5, func(w *workshop, p []*simnet.Peer) {
		input, spec := w.input(p[0], 1000), job("count", 10)
		status := w.submit(p[0], spec)
		coordinator, others := w.roles(status)
		w.Cut(others[2].Host, others[3].Host)
		status = w.done(coordinator, status.ID, spec, input)
		require.Contains(t, w.log(coordinator, status.ID, true), "cannot fetch from")
		require.Zero(t, min(workOf(status, others[2]).Reduces, workOf(status, others[3]).Reduces))
	})
}

func TestJ9EveryPeerLosesPower(t *testing.T) {
	simulateJobs(t, 5, func(w *workshop, p []*simnet.Peer) {
		input, spec := w.input(p[0], 1000), job("count", 5)
		id := w.submit(p[0], spec).ID
		for _, share := range []float64{0, 0.7} { // the first, as soon as the job is acknowledged
			if share > 0 {
				w.midway(p[0], id, share)
			}
			for _, one := range p {
				one.CutPower()
			}
			for _, one := range slices.Backward(p) {
				time.Sleep(3 * time.Second)
				one.Start()
			}
		}
		w.done(p[1], id, spec, input)
		require.Equal(t, []string{"/in", "/out"}, w.topLevel(p[2]))
	})
}

func TestJ9ALoneSurvivorWaitsForAnotherAndThenGivesUp(t *testing.T) {
	simulateJobs(t, 2, func(w *workshop, p []*simnet.Peer) {
		w.input(p[0], 500)
		spec := job("count", 2)
		spec.WaitSeconds = new(60.0)
		id := w.submit(p[0], spec).ID
		p[0].CutPower()
		p[1].CutPower()
		p[0].Start()
		time.Sleep(30 * time.Second)
		require.Contains(t, w.midway(p[0], id, 0).Waiting, "no other member is in reach")
		require.Contains(t, w.end(p[0], id).Error, "no other member is in reach")
	})
}

func TestJ10InputThatComesBackLateIsHeldToo(t *testing.T) {
	simulateJobs(t, 4, func(w *workshop, p []*simnet.Peer) {
		w.putWith(p[0], "/in", numbered(500), blocks.Options{Copies: 1, BlockSize: 10 * lineBytes})
		holders, others := w.byHolding(p[0], "/in")
		holders[0].Stop()
		spec := job("count", 2)
		spec.Params["each"] = "1s"
		id := w.submit(others[0], spec).ID
		holders[0].Start()
		w.AwaitMeeting()
		time.Sleep(time.Second)
		w.did(tryRemove(others[0], "/in", true))
		w.done(others[0], id, spec, numbered(500))
	})
}

func TestTheHoldsOfAnUnrecordedJobWaitForItsNextCoordinator(t *testing.T) {
	simulateJobs(t, 4, func(w *workshop, p []*simnet.Peer) {
		input, spec := w.input(p[0], 100), job("count", 2)
		w.Pace.RepairAfter = time.Second // so that holders soon ask after holds
		for _, one := range p {
			one.Stop()
			one.Start()
		}
		w.AwaitMeeting()
		// These are the holds that a coordinator leaves if it dies before it has recorded the job.
		_, err := p[1].Files.Hold(background, block.WriteID([]byte("abcdef/job/holds")), w.blocksOf(p[0], "/in"))
		require.NoError(t, err)
		time.Sleep(30 * time.Second)
		holders, err := p[2].Files.Hold(background, block.WriteID([]byte("abcdef/job/holds")), w.blocksOf(p[0], "/in"))
		require.NoError(t, err)
		require.Len(t, holders[0], 3)
		w.run(p[0], spec, input)
		w.leavesNothing(5 * time.Minute)
	})
}

func TestJ10AJobReadsItsSnapshot(t *testing.T) {
	simulateJobs(t, 4, func(w *workshop, p []*simnet.Peer) {
		input, spec := w.input(p[0], 400), job("count", 2)
		spec.Params["each"] = "2s" // so that it outlasts the trash, and a silent owner's grace
		status := w.submit(p[0], spec)
		coordinator, others := w.roles(status)
		w.put(others[0], "/in", "something else\n")
		w.did(tryRemove(others[0], "/in", true))
		coordinator.CutPower()
		require.Greater(t, w.done(others[1], status.ID, spec, input).Seconds, (w.Pace.Grace + w.Pace.Trash).Seconds())
		w.leavesNothing(time.Minute)
	})
}

func TestJ12OneRecordFailsItsTaskEverywhere(t *testing.T) {
	const poison = "line000004 a016 b04"
	for want, harm := range map[string]func(ended <-chan struct{}) error{
		"panic: boom":                     func(<-chan struct{}) error { panic("boom") },
		"not a number":                    func(<-chan struct{}) error { return errors.New("not a number") },
		"a task made no progress for 20s": func(ended <-chan struct{}) error { <-ended; return nil },
	} {
		t.Run(want, func(t *testing.T) {
			simulateJobs(t, 3, func(w *workshop, p []*simnet.Peer) {
				w.putWith(p[0], "/in", numbered(100), blocks.Options{BlockSize: 30 * lineBytes})
				ended := make(chan struct{})
				defer close(ended)
				w.before(func(s step) error {
					if s.record == poison {
						return harm(ended)
					}
					return nil
				})
				spec := job("count", 2)
				spec.TimeoutSeconds = 20
				status := w.end(p[0], w.submit(p[0], spec).ID)
				require.Equal(t, jobs.Failed, status.State)
				require.Equal(t, `at line 5 of shoal:/in, "`+poison+`": `+want, strings.Split(status.Error, ";")[0])
				require.Equal(t, []string{"/in"}, w.paths(p[1]))

				w.before(nil) // every peer still has its one slot
				spec.NoCache, spec.Reducers = true, 3
				status = w.run(p[1], spec, numbered(100))
				for _, one := range p {
					require.Equal(t, 1, workOf(status, one).Reduces)
				}
			})
		})
	}
}
