package coord

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/plan"
)

type attempt struct {
	id     uint64
	worker peer.ID
	since  time.Duration
}

type task struct {
	stage *stage
	index int

	// result counts for the task even while its output is lost and being made again.
	result   *lineage.Result
	done     bool    // the output is at hand
	holder   peer.ID // of shuffled output
	cachedAt peer.ID
	storing  bool

	attempts []attempt
	homes    []peer.ID // whose queues it is in
	owner    peer.ID   // who gathers its partition
	ran      bool      // under this coordinator or an earlier one
	reran    bool
	runs     int // under this one
	trouble  *trouble
}

func (t *task) String() string { return fmt.Sprint(t.stage.Name, " ", t.index) }

func (t *task) waiting() bool { return !t.done && len(t.attempts) == 0 }

func (t *task) stored() bool { return t.result != nil && t.result.File != nil }

// computed reports whether the task can be done only by running its code.
func (t *task) computed() bool { return !t.stored() && t.cachedAt == "" }

type stage struct {
	plan.Stage
	index     int
	ancestors []int
	tasks     []task
	running   map[int]bool
	remaining int  // tasks that are not done
	needed    bool // the job's output waits for it

	counted  int         // tasks that have a result
	tally    lineage.Sum // of those results
	seal     lineage.Sum // what later stages are built on; zero until there is any
	recalled bool        // an earlier job sealed it
	blocks   struct{ all, counted, cached int }

	// Waiting tasks, by who should run them. A task may be in several queues, so
	// one that is no longer waiting is skipped when it comes up.
	queues   map[peer.ID][]*task
	backlog  map[peer.ID]int // how many in each queue are still waiting
	homeless []*task         // no live worker has their input
	queued   int

	lately    []time.Duration // how long its last few tasks took
	typical   time.Duration   // their median
	gatherers []peer.ID       // workers that collect some of the stage's output
}

func (c *Coordinator) newStage(index int) *stage {
	s := &stage{
		Stage: c.job.Plan.Stages[index], index: index, running: map[int]bool{},
		tally: lineage.Sum{Digest: lineage.NoTasks, Counters: lineage.Counters{}},
	}
	s.tasks, s.remaining = make([]task, s.Tasks), s.Tasks
	for i := range s.tasks {
		s.tasks[i] = task{stage: s, index: i}
		s.blocks.all += c.blocksOf(&s.tasks[i])
	}
	for _, need := range s.Needs() {
		if s.Tasks > 0 { // else nothing is built on them
			s.ancestors = slices.Concat(s.ancestors, c.stages[need].ancestors, []int{need})
		}
	}
	slices.Sort(s.ancestors)
	s.ancestors = slices.Compact(s.ancestors)
	return s
}

func (s *stage) all(yield func(*task) bool) {
	for i := range s.tasks {
		if !yield(&s.tasks[i]) {
			return
		}
	}
}

func (s *stage) runningTasks() (tasks []*task) {
	for _, i := range slices.Sorted(maps.Keys(s.running)) {
		tasks = append(tasks, &s.tasks[i])
	}
	return tasks
}

func (s *stage) lostOutput() bool { return s.needed && s.counted > s.Tasks-s.remaining }

func (s *stage) sealed() bool { return s.seal.Digest != lineage.Digest{} }

// allTasks yields the job's tasks, stage by stage.
func (c *Coordinator) allTasks(yield func(*task) bool) {
	for _, s := range c.stages {
		for t := range s.all {
			if !yield(t) {
				return
			}
		}
	}
}

// task returns nil if the job has no such task.
func (c *Coordinator) task(stage, index int) *task {
	if !c.job.Plan.Has(stage, index) {
		return nil
	}
	return &c.stages[stage].tasks[index]
}

// split returns what a task reads of the input, if anything.
func (c *Coordinator) split(t *task) Split {
	if i, reads := c.job.Plan.SplitOf(t.stage.index, t.index); reads {
		return c.job.Splits[i]
	}
	return Split{}
}

// fed reports whether all that a stage reads is at hand.
func (c *Coordinator) fed(s *stage) bool {
	return !slices.ContainsFunc(s.Needs(), func(need int) bool {
		from := c.stages[need]
		return from.remaining > 0 || from.seal.Digest != from.tally.Digest
	})
}

// markNeeded finds the stages that the output still depends on. Lost output that
// nothing will read is not made again.
func (c *Coordinator) markNeeded() {
	for _, s := range c.stages {
		s.needed = s.Writes == plan.Files
	}
	for _, s := range slices.Backward(c.stages) {
		if s.needed && len(s.ancestors) > 0 && slices.ContainsFunc(s.tasks, func(t task) bool { return !t.done && t.computed() }) {
			for _, need := range s.Needs() {
				c.stages[need].needed = true
			}
		}
	}
}
