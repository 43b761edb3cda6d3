package coord_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/internal/coord"
)

// TestScenarios plays the files in testdata. Each is a list of commands, and under each
// command the orders that follow from it. Workers are named by letters, and tasks like map0.
// Orders and events arrive at once, but a task ends, and time passes, only on command.
// After a deliberate change, run it with -rewrite and read the difference.
//
//	job on=(a,ab,-)     a new job, with the holders of each split; its options are:
//	  reduces=N           partitions, 1 by default
//	  rounds=N, sort      a chain of N shuffles, or a sample and a broadcast before the map
//	  random              every run of a task gives other output, and counts one more than the last
//	  cache, local        workers keep results; workers cannot store blocks
//	  pin=(0,1)           these splits may be read only in the zone "lab"
//	  show=(ready,note)   orders that are otherwise left out
//	start a b=2         a coordinator starts with these workers, b having two slots; lab=(a) sets a's zone
//	takeover a b        so does its successor, and the other workers are dead
//	again a b           the same job is submitted again
//	join a              a worker joins, or comes back; options as for start
//	lose a              a worker dies
//	detach a            a worker loses its session, and keeps what it has
//	done a map0 map1    a worker fetches what it can, and ends these attempts in turn
//	done a b map0       so do several workers; with "together", before any hears of another
//	fail a map0         these attempts fail, with the error on the next line; options: hopeless, starved
//	fetch a             a worker fetches what it can
//	store a             a worker stores what it was told to
//	cut a b             two workers cannot reach one another
//	evict a map0        results leave a worker's cache
//	drop map0           the blocks that hold these tasks' output are lost
//	tick 2s             time passes
//	publish             the parts are checked, as they are when the job has ended
//	finish              the job runs to its end; shows the attempts that were ordered meanwhile
//	status              the job's progress and, once it has ended, what its output is built on
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := new(scenario)
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.lines = nil
			s.play(t, d)
			s.settle()
			return cmp.Or(strings.Join(s.lines, "\n"), "no orders")
		})
	})
}

type scenario struct {
	*cluster
	lines []string
}

func (s *scenario) printf(format string, args ...any) {
	s.lines = append(s.lines, fmt.Sprintf(format, args...))
}

func option[T any](t *testing.T, d *datadriven.TestData, key string, value T) T {
	d.MaybeScanArgs(t, key, &value)
	return value
}

func (s *scenario) newJob(t *testing.T, d *datadriven.TestData) {
	job := coord.Job{ID: "job", Wait: time.Minute, Stores: !d.HasArg("local")}
	for i, holders := range option[[]string](t, d, "on", nil) {
		split := coord.Split{File: fmt.Sprint("/in/", i), Blocks: 1}
		for _, letter := range strings.Trim(holders, "-") {
			split.Holders = append(split.Holders, peer.ID(letter))
		}
		job.Splits = append(job.Splits, split)
	}
	for _, i := range option[[]int](t, d, "pin", nil) {
		job.Splits[i].Zone = lab
	}
	reduces := option(t, d, "reduces", 1)
	if job.Plan = chain(len(job.Splits), reduces, option(t, d, "rounds", 1)); d.HasArg("sort") {
		job.Plan = sorting(len(job.Splits), reduces)
	}
	job.Plan.Deterministic = !d.HasArg("random")
	s.cluster = newCluster(t, job)
	if s.caches = d.HasArg("cache"); !job.Plan.Deterministic {
		runs := map[taskID]int64{}
		s.luck = func(id taskID) int64 {
			runs[id]++
			return runs[id] - 1
		}
	}
	show := option[[]string](t, d, "show", nil)
	s.watch = func(o coord.Order) {
		if name, minor := map[coord.OrderKind]string{coord.Ready: "ready", coord.Note: "note"}[o.Kind]; !minor || slices.Contains(show, name) {
			s.printf("%s", s.describe(o))
		}
	}
	var stages []string
	for _, stage := range job.Plan.Stages {
		stages = append(stages, fmt.Sprint(stage.Tasks, " ", stage.Name))
	}
	s.printf("%s", strings.Join(stages, ", "))
}

// subjects returns the workers and tasks that a command names.
func (s *scenario) subjects(t *testing.T, d *datadriven.TestData) (workers []*worker, tasks []taskID) {
	for _, arg := range d.CmdArgs {
		if len(arg.Key) == 1 {
			w := s.worker(peer.ID(arg.Key))
			if len(arg.Vals) > 0 {
				arg.Scan(t, 0, &w.slots)
			}
			if slices.Contains(option[[]string](t, d, "lab", nil), arg.Key) {
				w.zone = lab
			}
			workers = append(workers, w)
		}
		for i, stage := range s.job.Plan.Stages {
			id := taskID{stage: i}
			if _, err := fmt.Sscanf(arg.Key, stage.Name+"%d", &id.task); err == nil {
				tasks = append(tasks, id)
			}
		}
	}
	return workers, tasks
}

func (s *scenario) play(t *testing.T, d *datadriven.TestData) {
	if d.Cmd == "job" {
		s.newJob(t, d)
		return
	}
	switch workers, tasks := s.subjects(t, d); d.Cmd {
	case "again":
		s.again()
		s.start(workers)
	case "start", "takeover":
		for _, w := range s.workers {
			if !slices.Contains(workers, w) && w.attached {
				w.crash()
			}
		}
		s.start(workers)
	case "cut":
		s.cuts[linkOf(workers[0].id, workers[1].id)] = true
	case "drop":
		for file, h := range s.files {
			if slices.Contains(tasks, h.id) {
				delete(s.files, file)
			}
		}
	case "tick":
		period, err := time.ParseDuration(d.CmdArgs[0].Key)
		require.NoError(t, err)
		s.tick(period)
	case "publish":
		s.publish()
	case "finish":
		s.summarise(func() { s.finish() })
		s.status()
	case "status":
		s.status()
	default:
		require.NotEmpty(t, workers, d.Pos)
		for _, w := range workers {
			s.act(t, d, w, tasks)
			s.pause(d)
		}
	}
}

// pause lets news spread between the steps of one command.
func (s *scenario) pause(d *datadriven.TestData) {
	if !d.HasArg("together") {
		s.settle()
	}
}

func (s *scenario) act(t *testing.T, d *datadriven.TestData, w *worker, tasks []taskID) {
	switch d.Cmd {
	case "join":
		s.step(w.attach())
	case "lose":
		w.crash()
	case "detach":
		w.detach("its session broke")
	case "fetch":
		w.fetch()
	case "store":
		w.store()
	case "evict":
		maps.DeleteFunc(w.cache, func(id taskID, _ output) bool { return slices.Contains(tasks, id) })
	case "done", "fail":
		for _, id := range tasks {
			s.end(d, w, id)
			s.pause(d)
		}
	default:
		d.Fatalf(t, "unknown command %q", d.Cmd)
	}
}

func (s *scenario) end(d *datadriven.TestData, w *worker, id taskID) {
	switch _, running := w.attempts[id]; {
	case !running:
		s.printf("(%s is not running %s)", string(w.id), s.name(id))
	case d.Cmd == "done":
		if w.fetch(); !w.complete(id) {
			s.printf("(%s waits for its input)", s.name(id))
		}
	case d.HasArg("hopeless"):
		w.fail(id, coord.Hopeless, d.Input)
	case d.HasArg("starved"):
		w.fail(id, coord.Starved, d.Input)
	default:
		w.fail(id, coord.Faulty, cmp.Or(d.Input, "it broke"))
	}
}

var verbs = map[coord.OrderKind]string{
	coord.Run: "run", coord.Recall: "recall", coord.Load: "load", coord.Stop: "stop", coord.Store: "store", coord.Note: "note", coord.Drop: "drop",
}

func (c *cluster) describe(o coord.Order) string {
	var to []string
	for _, id := range o.To {
		to = append(to, string(id))
	}
	slices.Sort(to)
	text := verbs[o.Kind] + " " + c.name(idOf(o))
	switch {
	case o.Kind == coord.Log:
		return "log: " + o.Text
	case o.Kind == coord.Gather:
		text = fmt.Sprint("gather partitions ", o.Partitions, " of ", c.job.Plan.Stages[o.Stage].Name)
	case o.Kind == coord.Drop:
		text = "drop " + c.job.Plan.Stages[o.Stage].Name
	case o.Kind == coord.Ready:
		text = c.name(idOf(o)) + " is at " + string(o.Holder)
	case o.Careful:
		text += " carefully"
	}
	return strings.Join(to, " ") + ": " + text
}

// summarise shows the attempts that are ordered during run, but not where or when.
func (s *scenario) summarise(run func()) {
	watch, ordered := s.watch, map[coord.OrderKind]map[taskID]int{coord.Run: {}, coord.Recall: {}, coord.Load: {}}
	s.watch = func(o coord.Order) {
		if o.Kind == coord.Log {
			watch(o)
		} else if ordered[o.Kind] != nil {
			ordered[o.Kind][idOf(o)]++
		}
	}
	run()
	s.watch = watch
	for _, kind := range slices.Sorted(maps.Keys(ordered)) {
		var tasks []string
		for _, id := range inOrder(ordered[kind]) {
			tasks = append(tasks, slices.Repeat([]string{s.name(id)}, ordered[kind][id])...)
		}
		if len(tasks) > 0 {
			s.printf("%s %s", verbs[kind], strings.Join(tasks, " "))
		}
	}
}

func (s *scenario) status() {
	p := s.Progress()
	ended, err := s.Ended()
	if err != nil {
		s.printf("failed: %v", err)
		return
	}
	var stages, workers []string
	for i, stage := range s.job.Plan.Stages {
		stages = append(stages, fmt.Sprintf("%s %d/%d", stage.Name, p.Done[i], stage.Tasks))
	}
	s.printf("%s; maps cached %d, rerun %d", strings.Join(stages, ", "), p.Cached, p.Rerun)
	if p.Waiting != "" {
		s.printf("waiting: %s", p.Waiting)
	}
	if !ended {
		return
	}
	for _, w := range p.Workers {
		if w.Maps+w.Reduces > 0 {
			workers = append(workers, fmt.Sprintf("%s maps %d (%d local), parts %d", string(w.Worker), w.Maps, w.LocalMaps, w.Reduces))
		}
	}
	s.lines = append(s.lines, workers...)
	if used := s.audit(); !s.job.Plan.Deterministic {
		var runs []string
		for _, id := range inOrder(used) {
			runs = append(runs, fmt.Sprintf("%s#%d", s.name(id), used[id].counters[s.job.Plan.Stages[id.stage].Name]))
		}
		s.printf("built on these runs: %s", strings.Join(runs, " "))
	}
	s.printf("succeeded, with counters %s", strings.TrimPrefix(fmt.Sprint(p.Counters), "map"))
}
