package simnet_test

import (
	"errors"
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/simnet"
)

var workers = flag.Int("workers", 12, "how many peers the tests of locality and churn have")

// Each block of an input takes about a second, and the longest twice that.
const longestMap = 2 * time.Second

func TestTheNextNearestTakesOverAnyNumberOfTimes(t *testing.T) {
	simulateJobs(t, 7, func(w *workshop, p []*simnet.Peer) {
		input, spec := w.input(p[0], 4000), job("count", 7)
		status := w.submit(p[0], spec)
		for i, fault := range []struct {
			strike func(*simnet.Peer)
			within time.Duration
		}{
			{(*simnet.Peer).Kill, 2 * time.Second},
			{func(p *simnet.Peer) { p.Host.Freeze() }, 6 * time.Second},
			{(*simnet.Peer).Stop, 2 * time.Second},
			{(*simnet.Peer).CutPower, 6 * time.Second},
		} {
			time.Sleep(8 * time.Second)
			old, others := w.roles(status)
			before := w.midway(others[0], status.ID, 0)
			fault.strike(old)
			struck := time.Now()
			status = w.until(others[1], status.ID, func(s jobs.Status) bool { return s.Coordinator != before.Coordinator })
			require.Less(t, time.Since(struck), fault.within)
			require.Equal(t, others[0].ID().String(), status.Coordinator)
			require.Equal(t, i+1, status.Takeovers)
			if old.Running() {
				old.Host.Thaw()
			} else {
				old.Start()
			}
			w.AwaitMeeting()
		}
		w.done(p[0], status.ID, spec, input)
		require.Equal(t, []string{"/in", "/out"}, w.topLevel(p[0]))
	})
}

func TestATakeoverRedoesOnlyTheLostPeersWork(t *testing.T) {
	simulateJobs(t, 6, func(w *workshop, p []*simnet.Peer) {
		input, spec := w.input(p[0], 1200), job("count", 6)
		status := w.submit(p[0], spec)
		coordinator, others := w.roles(status)
		took := make(chan step, 2*1200)
		w.before(func(s step) error { took <- s; return nil })
		before := w.midway(others[0], status.ID, 0.5)
		coordinator.Kill()
		status = w.done(others[0], status.ID, spec, input)
		survivors := map[string]int{}
		for range len(took) {
			if s := <-took; s.peer != coordinator {
				survivors[s.record]++
				require.Equal(t, 1, survivors[s.record], w.log(others[0], status.ID, true))
			}
		}
		require.InDelta(t, workOf(before, coordinator).Maps, status.Maps.Rerun, 1)
	})
}

func TestASmallJobIsNotStuckBehindALargeOne(t *testing.T) {
	simulateJobs(t, 3, func(w *workshop, p []*simnet.Peer) {
		input, large, small := w.input(p[0], 3000), job("count", 3), job("scatter", 1)
		small.Inputs, small.Output = []string{"/small"}, "/small-out"
		w.put(p[0], "/small", numbered(5))
		id := w.midway(p[0], w.submit(p[0], large).ID, 0.1).ID
		require.Less(t, w.run(p[1], small, numbered(5)).Seconds, (3 * longestMap).Seconds())
		require.Greater(t, w.done(p[0], id, large, input).Seconds, 90.0)
	})
}

func TestTwoLargeJobsShareThePeersEvenly(t *testing.T) {
	simulateJobs(t, 3, func(w *workshop, p []*simnet.Peer) {
		w.input(p[0], 3000)
		slow, quick := job("count", 3), job("count", 3)
		quick.Output, quick.Params["each"] = "/quick", "25ms"
		first, second := w.submit(p[0], slow), w.submit(p[1], quick)
		second, first = w.midway(p[0], second.ID, 0.8), w.midway(p[0], first.ID, 0)
		require.InEpsilon(t, second.Maps.Done, 4*first.Maps.Done, 0.2, "the same time is four times the tasks")
	})
}

func TestNewcomersGetWorkAndFasterPeersGetMore(t *testing.T) {
	simulateJobs(t, 4, func(w *workshop, p []*simnet.Peer) {
		input, spec := w.input(p[0], 1500), job("scatter", 30)
		w.before(func(s step) error {
			if s.peer == p[3] {
				time.Sleep(900 * time.Millisecond)
			}
			return nil
		})
		id := w.midway(p[0], w.submit(p[0], spec).ID, 0.2).ID
		newcomer := w.Grow(1, oneSlot)[0]
		status := w.done(p[0], id, spec, input)
		require.Greater(t, workOf(status, newcomer).Maps, status.Maps.Total/8)
		require.Positive(t, workOf(status, newcomer).Reduces)
		require.Less(t, 4*workOf(status, p[3]).Maps, workOf(status, p[0]).Maps)
		require.LessOrEqual(t, workOf(status, p[3]).Reduces, 1)
	})
}

func TestAPeerThatKeepsFailingIsAvoided(t *testing.T) {
	simulateJobs(t, 4, func(w *workshop, p []*simnet.Peer) {
		input := w.input(p[0], 1000)
		w.before(func(s step) error {
			if s.peer == p[2] {
				return errors.New("bad memory")
			}
			return nil
		})
		log := w.log(p[0], w.run(p[0], job("count", 4), input).ID, true)
		require.Regexp(t, `map 0 on p\d/\w+: the first line\n`, log)
		require.Regexp(t, `p2/\w+ gets no work`, log)
		require.Less(t, strings.Count(log, "bad memory"), 10, log)
	})
}

func TestSlowRecordsAreProgress(t *testing.T) {
	simulateJobs(t, 1, func(w *workshop, p []*simnet.Peer) {
		w.put(p[0], "/in", numbered(30))
		spec := job("scatter", 1)
		spec.Params["each"], spec.TimeoutSeconds = "4s", 5
		require.NotContains(t, w.log(p[0], w.run(p[0], spec, numbered(30)).ID, true), "failed")
	})
}

func TestInputOutOfReachIsWaitedFor(t *testing.T) {
	simulateJobs(t, 4, func(w *workshop, p []*simnet.Peer) {
		w.putWith(p[0], "/in", numbered(50), blocks.Options{Copies: 1})
		holders, others := w.byHolding(p[0], "/in")
		holders[0].Stop()
		spec := job("count", 2)
		spec.WaitSeconds = new(60.0)
		status := w.end(others[0], w.submit(others[0], spec).ID)
		require.Contains(t, status.Error, "input is out of reach: shoal:/in;")
		require.InDelta(t, 65, status.Seconds, 10)

		status = w.until(others[0], w.submit(others[0], spec).ID, func(s jobs.Status) bool { return s.Waiting != "" })
		require.Contains(t, status.Waiting, "shoal:/in")
		holders[0].Start()
		require.Empty(t, w.done(others[0], status.ID, spec, numbered(50)).Waiting)
	})
}

func TestAMinorityThatGivesUpDoesNotEndTheJob(t *testing.T) {
	simulateJobs(t, 7, func(w *workshop, p []*simnet.Peer) {
		input, spec := w.input(p[0], 1000), job("count", 3)
		spec.WaitSeconds = new(5.0)
		status := w.submit(p[0], spec)
		coordinator, others := w.roles(status)
		w.before(func(s step) error { // the minority gets through what it has long before the rest
			if s.peer != others[0] {
				time.Sleep(2 * time.Second)
			}
			return nil
		})
		time.Sleep(3 * time.Second)
		w.Split(others[0])
		require.Equal(t, jobs.Failed, w.end(others[0], status.ID).State)
		w.midway(coordinator, status.ID, 0)
		w.Heal()
		require.Positive(t, w.done(coordinator, status.ID, spec, input).Takeovers)
		w.done(others[0], status.ID, spec, input)
	})
}

func TestAJobLeavesNothingBehindHoweverItEnds(t *testing.T) {
	for _, state := range []jobs.State{jobs.Done, jobs.Failed, jobs.Cancelled} {
		t.Run(string(state), func(t *testing.T) {
			simulateJobs(t, 4, func(w *workshop, p []*simnet.Peer) {
				w.input(p[0], 200)
				spec := job("scatter", 12)
				spec.Params["rounds"] = "4" // so that a stage is stored
				status := w.until(p[0], w.submit(p[0], spec).ID, reducesDone(2))
				coordinator, others := w.roles(status)
				others[0].Kill() // it misses the end
				switch state {
				case jobs.Failed:
					w.before(func(step) error { return errors.New("no") })
				case jobs.Cancelled:
					_, err := others[1].Jobs.Cancel(background, status.ID)
					require.NoError(t, err)
				default:
				}
				require.Equal(t, state, w.end(coordinator, status.ID).State)
				others[0].Start()
				w.leavesNothing(time.Minute)
			})
		})
	}
}

func TestResultsAreReusedOnlyForTheSameWork(t *testing.T) {
	simulateJobs(t, 4, func(w *workshop, p []*simnet.Peer) {
		input, spec := w.input(p[0], 1000), job("count", 4)
		spec.Force = true
		ran := func(change func(*jobs.Spec)) int {
			other := spec
			change(&other)
			maps := w.run(p[1], other, input).Maps
			return maps.Total - maps.Cached
		}
		same := func(*jobs.Spec) {}
		require.Positive(t, ran(same))
		require.Zero(t, ran(same))
		require.Zero(t, ran(func(s *jobs.Spec) { s.Copies = 2 }))
		w.did(tryRemove(p[0], "/out", true))
		time.Sleep(noticing)
		require.Zero(t, ran(same), "parts that are gone are made from the maps' results")
		require.Equal(t, 1, slices.Max(w.timesMapped()))

		input = w.input(p[0], 1010)
		require.InDelta(t, 2, ran(same), 1)
		all := ran(func(s *jobs.Spec) { s.NoCache = true })
		require.Greater(t, all, 50)
		require.Equal(t, all, ran(func(s *jobs.Spec) { s.Params = map[string]string{"each": "99ms"} }))
		require.Equal(t, all, ran(func(s *jobs.Spec) { s.Job, s.Params = "wordcount", nil }))
		for range 2 {
			require.Equal(t, all, ran(func(s *jobs.Spec) { s.Job = "scatter" }), "it is not deterministic")
		}
		for _, restart := range []struct {
			build string
			ran   int
		}{{"", 0}, {"another", all}} {
			w.build = restart.build
			for _, one := range p {
				one.Stop()
				one.Start()
			}
			w.AwaitMeeting()
			require.Equal(t, restart.ran, ran(same))
		}
	})
}

func TestWorkOfTwoReleasesIsNotReusedByEither(t *testing.T) {
	simulateJobs(t, 3, func(w *workshop, p []*simnet.Peer) {
		input, spec := w.input(p[0], 300), job("count", 3)
		spec.Force, w.build = true, "new"
		var old int
		for _, upgraded := range [][]*simnet.Peer{p[:2], p[2:]} {
			for _, one := range upgraded {
				one.Stop()
				one.Start()
			}
			w.AwaitMeeting()
			status := w.run(p[0], spec, input)
			if old == 0 {
				old = workOf(status, p[2]).Maps
				require.Positive(t, old)
			} else {
				require.Equal(t, status.Maps.Total-old, status.Maps.Cached)
				require.Equal(t, 3, workOf(status, p[0]).Reduces+workOf(status, p[1]).Reduces+workOf(status, p[2]).Reduces)
			}
		}
	})
}

func TestAPeerOfAnotherReleaseOffersNoResults(t *testing.T) {
	simulateJobs(t, 1, func(w *workshop, p []*simnet.Peer) {
		input, spec := w.input(p[0], 100), job("count", 1)
		spec.Force, w.build = true, "new"
		w.run(p[0], spec, input)
		require.Zero(t, w.run(w.Grow(1, oneSlot)[0], spec, input).Maps.Cached)
	})
}

func TestMapsAreLocalAndReducesEven(t *testing.T) {
	simulateJobs(t, *workers, func(w *workshop, p []*simnet.Peer) {
		const each = 5
		status := w.run(p[0], job("count", each**workers+3), w.input(p[0], 400**workers))
		most := slices.MaxFunc(status.Workers, func(a, b jobs.Worker) int { return a.Reduces - b.Reduces })
		local, share := float64(status.Maps.Local)/float64(status.Maps.Total), float64(most.Reduces*len(p))/float64(status.Parts)
		t.Logf("%d peers: %.1f%% of %d maps are local, and the busiest has %.2f times its share of the reduces", len(p), 100*local, status.Maps.Total, share)
		if len(p) >= 50 { // with few peers, their identities are too uneven to promise it
			require.GreaterOrEqual(t, local, 0.9)
		}
		require.GreaterOrEqual(t, local, 0.75)
		require.LessOrEqual(t, share, 1.25)
	})
}

func TestAJobEndsWhileATenthOfThePeersAreReplacedEveryMinute(t *testing.T) {
	simulateJobs(t, *workers, func(w *workshop, p []*simnet.Peer) {
		input, spec := w.input(p[0], 100*len(p)), job("scatter", len(p))
		spec.Params["each"] = "1s"
		status, replaced := w.submit(p[0], spec), 0
		for ; status.State == jobs.Running; replaced++ {
			require.Less(t, replaced, 3*len(p), "the job does not end")
			time.Sleep(10 * time.Minute / time.Duration(len(p)))
			victim := pick(w.Random, w.Running())
			if coordinator, _ := w.roles(status); replaced%3 == 1 && coordinator.Running() {
				victim = coordinator
			}
			newcomer, err := w.Join(member.Member, oneSlot)
			require.NoError(t, err)
			victim.CutPower()
			status = w.until(newcomer, status.ID, func(jobs.Status) bool { return true })
		}
		status = w.done(w.Running()[0], status.ID, spec, input)
		t.Logf("%d peers: done in %.0f s, with %d replaced and %d takeovers", len(p), status.Seconds, replaced, status.Takeovers)
		require.Positive(t, status.Takeovers)
	})
}
