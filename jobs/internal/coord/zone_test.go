package coord

import (
	"math/rand/v2"
	"testing"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/plan"
)

const lab = "lab"

// newPinned has the first few of its workers in the lab, and pins the even splits
// there. The holders of splits are anywhere.
func newPinned(t *testing.T, seed uint64, p plan.Plan, inLab, workers int) *model {
	m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), live: map[peer.ID]*modelWorker{}, zones: map[peer.ID]string{}}
	splits := make([]Split, p.Shape.Splits)
	for i := range splits {
		if splits[i] = (Split{Blocks: 1, Holders: []peer.ID{workerID(m.random.IntN(workers))}}); i%2 == 0 {
			splits[i].Zone = lab
		}
	}
	m.Coordinator = New("job", p, splits)
	var joined []Event
	for i := range workers {
		if m.zones[workerID(i)] = "office"; i < inLab {
			m.zones[workerID(i)] = lab
		}
		joined = append(joined, m.arrive(workerID(i)))
	}
	m.obey(m.Start(joined))
	return m
}

func (m *model) requirePinsHeld() {
	m.t.Helper()
	for _, o := range m.trace {
		if o.Kind != Run {
			continue
		}
		if split, reads := m.plan.SplitOf(o.Stage, o.Task); reads && m.splits[split].Zone != "" {
			require.Equal(m.t, lab, m.zones[o.Worker], "%+v", o)
		}
	}
}

func TestIdleWorkersElsewhereTakeNoPinnedSplit(t *testing.T) {
	m := newPinned(t, 1, sorting(60, 4), 1, 6)
	_, err := m.run(nil)
	require.NoError(t, err)
	m.requirePinsHeld()
}

func TestPinnedSplitsStayInTheirZoneThroughFailuresAndLosses(t *testing.T) {
	for seed := range uint64(100) {
		m := newPinned(t, seed, sorting(20, 3), 1+int(seed%3), 6)
		failures := map[taskID]int{}
		flaky := func(e Event) Event {
			if id := (taskID{e.Stage, e.Task}); failures[id] < maxFailures-1 && m.random.IntN(4) == 0 {
				e.Kind = Failed
				failures[id]++
			}
			return e
		}
		for faults := 5; m.round(flaky); {
			if id := workerID(1 + m.random.IntN(5)); faults == 0 || m.random.IntN(3) > 0 { // the first worker stays
				continue
			} else if faults--; m.live[id] == nil {
				m.obey(m.Step(m.arrive(id)))
			} else {
				m.kill(id)
			}
		}
		_, err := m.Ended()
		require.NoError(t, err, "seed %d", seed)
		m.requirePinsHeld()
	}
}

func TestUnreachablePinnedOutputIsMadeAgainInItsZone(t *testing.T) {
	for inLab := 1; inLab <= 2; inLab++ {
		m := newPinned(t, 1, mapReduce(1, 3), inLab, 3)
		holder := m.stages[0].tasks[0].worker
		m.obey(m.Step(Event{Kind: Done, Worker: holder}))
		orders := m.Step(Event{Kind: Unreachable, Worker: workerID(2), Holder: holder})
		require.Len(t, orders, 1)
		require.Equal(t, Run, orders[0].Kind)
		require.Equal(t, lab, m.zones[orders[0].Worker])
		require.Equal(t, inLab == 1, orders[0].Worker == holder, "another worker is tried if there is one")
	}
}

func TestAJobWithNoWorkerInItsZoneFailsNamingIt(t *testing.T) {
	m := newPinned(t, 1, mapReduce(4, 1), 0, 2)
	_, err := m.Ended()
	require.ErrorContains(t, err, `pinned to the zone "lab"`)
	require.Empty(t, m.trace)

	m = newPinned(t, 1, mapReduce(4, 1), 1, 2)
	m.round(nil)
	m.kill(workerID(0))
	_, err = m.Ended()
	require.ErrorContains(t, err, `pinned to the zone "lab"`)
	m.requirePinsHeld()
}
