package coord

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/plan"
)

func mapReduce(maps, reduces int) plan.Plan {
	return plan.Plan{Shape: plan.Shape{Splits: maps}, Stages: []plan.Stage{
		{Name: "map", Tasks: maps, Reads: plan.Splits, Writes: plan.Shuffle, Partitions: reduces},
		{Name: "reduce", Tasks: reduces, Reads: plan.Partition, Writes: plan.Files},
	}}
}

// sorting has a sample, a broadcast and a shuffle.
func sorting(maps, reduces int) plan.Plan {
	return plan.Plan{Shape: plan.Shape{Splits: maps}, Stages: []plan.Stage{
		{Name: "sample", Tasks: maps / 2, Reads: plan.Samples, Writes: plan.Shuffle, Partitions: 1},
		{Name: "bounds", Tasks: 1, Reads: plan.Partition, Writes: plan.Shuffle, Partitions: 1},
		{Name: "map", Tasks: maps, Reads: plan.Splits, Broadcasts: []int{1}, Writes: plan.Shuffle, Partitions: reduces},
		{Name: "reduce", Tasks: reduces, Reads: plan.Partition, From: 2, Writes: plan.Files},
	}}
}

type taskID struct{ stage, task int }

// modelWorker knows only what its orders have told it.
type modelWorker struct {
	running  []taskID
	outputs  map[taskID]bool
	holders  map[taskID]peer.ID
	gathered map[taskID]bool // stage and partition
}

// model runs a coordinator against workers that finish a task only if all its
// input really is where they were told.
type model struct {
	*Coordinator
	t      *testing.T
	random *rand.Rand
	live   map[peer.ID]*modelWorker
	trace  []Order
	zones  map[peer.ID]string
}

func workerID(i int) peer.ID { return peer.ID(fmt.Sprint("w", i)) }

// newModel gives each split three holders, unless holders says otherwise.
func newModel(t *testing.T, seed uint64, p plan.Plan, workers int, holders func(split int) []peer.ID) *model {
	require.NoError(t, p.Validate())
	m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), live: map[peer.ID]*modelWorker{}}
	splits := make([]Split, p.Shape.Splits)
	for i := range splits {
		splits[i].Blocks = 1
		for _, w := range m.random.Perm(workers)[:min(3, workers)] {
			splits[i].Holders = append(splits[i].Holders, workerID(w))
		}
		if holders != nil {
			splits[i].Holders = holders(i)
		}
	}
	m.Coordinator = New("job", p, splits)
	var joined []Event
	for i := range workers {
		joined = append(joined, m.arrive(workerID(i)))
	}
	m.obey(m.Start(joined))
	return m
}

func (m *model) arrive(id peer.ID) Event {
	m.live[id] = &modelWorker{outputs: map[taskID]bool{}, holders: map[taskID]peer.ID{}, gathered: map[taskID]bool{}}
	return Event{Kind: Joined, Worker: id, Slots: 1, Zone: m.zones[id]}
}

func (m *model) obey(orders []Order) {
	m.trace = append(m.trace, orders...)
	for _, o := range orders {
		w, id := m.live[o.Worker], taskID{o.Stage, o.Task}
		require.NotNil(m.t, w, "an order for a lost worker")
		switch o.Kind {
		case Run:
			w.running = append(w.running, id)
		case Ready:
			w.holders[id] = o.Holder
		case Gather:
			for _, partition := range o.Partitions {
				w.gathered[taskID{o.Stage, partition}] = true
			}
		}
	}
}

func (m *model) kill(id peer.ID) {
	delete(m.live, id)
	m.obey(m.Step(Event{Kind: Lost, Worker: id, Error: "it died"}))
}

func (m *model) hasInput(w *modelWorker, id taskID) bool {
	s := m.plan.Stages[id.stage]
	for _, from := range s.Needs() {
		partition := 0
		if s.Reads == plan.Partition && from == s.From {
			partition = id.task
		}
		require.True(m.t, w.gathered[taskID{from, partition}], "a task was run without its partition")
		for task := range m.plan.Stages[from].Tasks {
			if holder := m.live[w.holders[taskID{from, task}]]; holder == nil || !holder.outputs[taskID{from, task}] {
				return false
			}
		}
	}
	return true
}

// round lets every worker finish one task, and reports whether the job goes on.
func (m *model) round(outcome func(Event) Event) bool {
	moved := false
	for _, id := range slices.Sorted(maps.Keys(m.live)) {
		w := m.live[id]
		if i := slices.IndexFunc(w.running, func(task taskID) bool { return m.hasInput(w, task) }); i >= 0 {
			task := w.running[i]
			w.running, w.outputs[task], moved = slices.Delete(w.running, i, i+1), true, true
			e := Event{Kind: Done, Worker: id, Stage: task.stage, Task: task.task, ShuffleBytes: 10}
			if split, ok := m.plan.SplitOf(task.stage, task.task); ok {
				e.Local = slices.Contains(m.splits[split].Holders, id)
			}
			if outcome != nil {
				e = outcome(e)
			}
			m.obey(m.Step(e))
		}
	}
	ended, _ := m.Ended()
	require.True(m.t, ended || moved, "the job is stuck")
	return !ended
}

func (m *model) run(outcome func(Event) Event) (rounds int, err error) {
	for rounds = 1; m.round(outcome); {
		rounds++
	}
	_, err = m.Ended()
	return rounds, err
}

func (m *model) count(kind OrderKind) (n int) {
	for _, o := range m.trace {
		if o.Kind == kind {
			n++
		}
	}
	return n
}

func TestMapsRunOnTheirBlocksAndPartitionsAreSharedFairly(t *testing.T) {
	m := newModel(t, 1, mapReduce(200, 40), 10, nil)
	require.Equal(t, 10, m.count(Gather), "the shuffle is under way before any map ends")
	_, err := m.run(nil)
	require.NoError(t, err)
	local := 0
	for _, w := range m.Progress().Workers {
		local += w.LocalMaps
		require.Equal(t, 4, w.Reduces)
	}
	require.GreaterOrEqual(t, local, 195)
	require.Equal(t, 240, m.count(Run))
	require.Equal(t, 200*10, m.count(Ready), "orders follow workers, not reducers")
}

func TestIdleWorkersTakeRemoteMapsOnlyFromALongBacklog(t *testing.T) {
	onFirst := func(int) []peer.ID { return []peer.ID{workerID(0)} }
	long := newModel(t, 1, mapReduce(100, 1), 4, onFirst)
	rounds, err := long.run(nil)
	require.NoError(t, err)
	require.Less(t, rounds, 30)

	short := newModel(t, 1, mapReduce(3, 1), 4, onFirst)
	_, err = short.run(nil)
	require.NoError(t, err)
	require.Equal(t, 3, short.Progress().Workers[0].LocalMaps)
}

func TestOnlyALostWorkersMapsRunAgain(t *testing.T) {
	m := newModel(t, 1, mapReduce(60, 12), 6, nil)
	for range 5 {
		m.round(nil)
	}
	victim := m.live[workerID(2)]
	lost := len(victim.outputs) + len(victim.running)
	m.kill(workerID(2))
	_, err := m.run(nil)
	require.NoError(t, err)
	require.Equal(t, lost, m.Progress().Rerun)
	require.EqualValues(t, 72*10, m.Progress().ShuffleBytes, "each task counts once")
}

func TestAPartWhoseLastCopyIsLostIsMadeAgain(t *testing.T) {
	for copies, runs := range map[int]int{1: 2, 2: 1} {
		m := newModel(t, 1, mapReduce(4, 12), 3, nil)
		made := 0
		stored := func(e Event) Event {
			if e.Keepers, e.Copies = []peer.ID{workerID(2), workerID(0)}[:copies], copies; e.Stage == 1 && e.Task == 0 {
				made++
			}
			return e
		}
		for made == 0 {
			m.round(stored)
		}
		m.kill(workerID(2))
		_, err := m.run(stored)
		require.NoError(t, err)
		require.Equal(t, runs, made)
	}
}

func TestAPartThatIsLostWhileBeingWrittenIsMadeAgain(t *testing.T) {
	made := 0
	_, err := newModel(t, 1, mapReduce(1, 1), 2, nil).run(func(e Event) Event {
		if e.Stage == 1 {
			e.Keepers, e.Copies = []peer.ID{"keeper"}, made
			made++
		}
		return e
	})
	require.NoError(t, err)
	require.Equal(t, 2, made)
}

func TestJobsEndThroughRandomChurnAndAlwaysGiveTheSameOrders(t *testing.T) {
	for seed := range uint64(200) {
		history := func() []Order {
			m := newModel(t, seed, sorting(int(seed%30), 1+int(seed%7)), 1+int(seed%5), nil)
			for faults := 6; m.round(nil); {
				if id := workerID(m.random.IntN(6)); faults == 0 || m.random.IntN(3) > 0 {
					continue
				} else if faults--; m.live[id] == nil {
					m.obey(m.Step(m.arrive(id)))
				} else if len(m.live) > 1 {
					m.kill(id)
				}
			}
			_, err := m.Ended()
			require.NoError(t, err, "seed %d", seed)
			return m.trace
		}
		require.Equal(t, history(), history(), "seed %d", seed)
	}
}

func TestAFailingTaskGetsFourAttemptsOnDifferentWorkers(t *testing.T) {
	for hopeless, attempts := range map[bool]int{false: maxFailures, true: 1} {
		var tried []peer.ID
		_, err := newModel(t, 1, mapReduce(10, 2), 3, nil).run(func(e Event) Event {
			if e.Stage == 0 && e.Task == 4 {
				e.Kind, e.Error, e.Hopeless, tried = Failed, "the user's error", hopeless, append(tried, e.Worker)
			}
			return e
		})
		require.EqualError(t, err, "the user's error")
		require.Len(t, slices.Compact(tried), attempts)
	}
}

func TestUnreachableOutputIsMadeAgainWhereItIsNeeded(t *testing.T) {
	m := newModel(t, 1, mapReduce(1, 2), 2, func(int) []peer.ID { return []peer.ID{workerID(0)} })
	m.obey(m.Step(Event{Kind: Done, Worker: workerID(0)}))
	complaint := Event{Kind: Unreachable, Worker: workerID(1), Holder: workerID(0)}
	require.Equal(t, []Order{{Kind: Run, Worker: workerID(1)}}, m.Step(complaint))
	require.Empty(t, m.Step(complaint))
}

func TestStaleAndSenselessEventsChangeNothing(t *testing.T) {
	m := newModel(t, 1, mapReduce(1, 1), 2, func(int) []peer.ID { return []peer.ID{workerID(0)} })
	for _, e := range []Event{
		{Kind: Done, Worker: workerID(1)},
		{Kind: Done, Worker: "stranger"},
		{Kind: Done, Worker: workerID(0), Stage: 1},
		{Kind: Failed, Worker: workerID(0), Stage: -1},
		{Kind: Failed, Worker: workerID(0), Task: 1 << 30},
		{Kind: Unreachable, Worker: workerID(0)},
		{Kind: 99, Worker: workerID(0)},
	} {
		require.Empty(t, m.Step(e))
	}
	require.Equal(t, []int{0, 0}, m.Progress().Done)
}

func TestAJobThatCannotGoOnFails(t *testing.T) {
	_, err := newModel(t, 1, mapReduce(1, 1), 0, nil).Ended()
	require.ErrorContains(t, err, "no live member has a slot")

	m := newModel(t, 1, mapReduce(1, 1), 1, nil)
	m.kill(workerID(0))
	_, err = m.Ended()
	require.ErrorContains(t, err, "every worker was lost, the last because: it died")

	m = newModel(t, 1, mapReduce(1, 1), 1, nil)
	for i := range maxLosses + 1 {
		m.obey(m.Step(m.arrive(workerID(i + 1))))
		m.kill(workerID(i))
	}
	_, err = m.Ended()
	require.ErrorContains(t, err, "map task 0 was lost 9 times")
}
