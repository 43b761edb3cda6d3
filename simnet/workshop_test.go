package simnet_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/builtin"
	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/plan"
	"github.com/shoalmr/shoal/node/home"
	"github.com/shoalmr/shoal/simnet"
)

// workshop adds jobs to a simulation. Beside the built-ins its peers know two that
// take -p each=TIME over a record:
//
//	count    is wordcount
//	scatter  sends each line to a random key, -p rounds=N times, and gives the lines back
type workshop struct {
	cluster

	mu     sync.Mutex
	hook   func(step) error
	mapped map[string]int // how often each line has been
	build  string
}

// step is a job's code about to take a record. Round 0 is the map.
type step struct {
	peer   *simnet.Peer
	round  int
	record string
}

var oneSlot = home.Settings{Slots: new(1)}

func newWorkshop(c *simnet.Cluster) *workshop {
	w := &workshop{cluster: cluster{c}, mapped: map[string]int{}}
	c.Engine = func(p *simnet.Peer) jobs.Engine {
		return jobs.Engine{Build: w.build, Release: w.build, Compile: func(code plan.Code, shape plan.Shape) (*mr.Program, error) {
			if define := map[string]func(*mr.Plan, *simnet.Peer){"count": w.count, "scatter": w.scatter}[code.Name]; define != nil {
				return mr.Compile(func(job *mr.Plan) { define(job, p) }, code, shape, nil)
			}
			return builtin.Compile(code, shape)
		}}
	}
	return w
}

func simulateJobs(t *testing.T, size int, test func(w *workshop, p []*simnet.Peer)) {
	t.Parallel()
	simnet.Run(t, 1, func(c *simnet.Cluster) {
		w := newWorkshop(c)
		test(w, c.Grow(size, oneSlot))
	})
}

// before sets what happens before each record, on any peer.
func (w *workshop) before(hook func(step) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hook = hook
}

func (w *workshop) take(job *mr.Plan, s step) (err error) {
	w.mu.Lock()
	hook := w.hook
	if s.round == 0 {
		w.mapped[s.record]++
	}
	w.mu.Unlock()
	if hook != nil {
		err = hook(s)
	}
	each, _ := time.ParseDuration(job.Param("each"))
	time.Sleep(each)
	return err
}

// timesMapped returns how often each line has been mapped.
func (w *workshop) timesMapped() []int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.mapped))
}

func (w *workshop) count(job *mr.Plan, p *simnet.Peer) {
	job.Deterministic()
	mr.Fold(mr.Map(job.Lines(0), func(line string, out *mr.Out[string, int64]) error {
		if out.Count("lines", 1); line == firstLine {
			out.Log("the first line")
		}
		for word := range strings.FieldsSeq(line) {
			out.Emit(word, 1)
		}
		return w.take(job, step{p, 0, line})
	}), mr.Sum[int64]).Write()
}

func (w *workshop) scatter(job *mr.Plan, p *simnet.Peer) {
	lines := mr.Map(job.Lines(0), func(line string, out *mr.Out[uint64, string]) error {
		out.Count("lines", 1)
		out.Emit(rand.Uint64(), line)
		return w.take(job, step{p, 0, line})
	})
	rounds, _ := strconv.Atoi(job.Param("rounds"))
	for round := range max(rounds, 1) {
		lines = mr.Reduce(lines, func(_ uint64, values *mr.Values[string], out *mr.Out[uint64, string]) (err error) {
			for values.Next() {
				out.Emit(rand.Uint64(), values.Value())
				err = cmp.Or(err, w.take(job, step{p, round + 1, values.Value()}))
			}
			return err
		})
	}
	mr.MapPairs(lines, func(_ uint64, line string, out *mr.Out[string, mr.None]) error {
		out.Emit(line, mr.None{})
		return nil
	}).Write()
}

// lineBytes is the length of each line that numbered makes.
const lineBytes = 20

// numbered returns lines that all differ.
func numbered(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "line%06d a%03d b%02d\n", i, i*i%997, i%13)
	}
	return text.String()
}

// input stores so many lines at /in, about ten to a block, and returns them.
func (w *workshop) input(p *simnet.Peer, lines int) string {
	w.T.Helper()
	w.putWith(p, "/in", numbered(lines), blocks.Options{BlockSize: 10 * lineBytes, Force: true})
	return numbered(lines)
}

// job reads /in and writes /out, taking a tenth of a second over each record.
func job(name string, reducers int) jobs.Spec {
	return jobs.Spec{Job: name, Inputs: []string{"/in"}, Output: "/out", Reducers: reducers, Params: map[string]string{"each": "100ms"}}
}

func sortedLines(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }

// plainRun returns a job's output as a sequential program makes it, and whether its order counts.
func plainRun(spec jobs.Spec, input string) (output string, ordered bool) {
	switch spec.Job {
	case "count", "wordcount":
		counts := map[string]int{}
		for word := range strings.FieldsSeq(input) {
			counts[word]++
		}
		var lines strings.Builder
		for _, word := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(&lines, "%s\t%d\n", word, counts[word])
		}
		return lines.String(), false
	case "grep":
		return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(input)), func(line string) bool {
			return !strings.Contains(line, spec.Params["pattern"])
		}), ""), true
	}
	return sortedLines(input), spec.Job == "sort"
}

func (w *workshop) submit(p *simnet.Peer, spec jobs.Spec) jobs.Status {
	w.T.Helper()
	status, err := p.Jobs.Submit(background, spec)
	require.NoError(w.T, err)
	return status
}

// until follows a job until it gets somewhere, or ends.
func (w *workshop) until(p *simnet.Peer, id string, reached func(jobs.Status) bool) jobs.Status {
	w.T.Helper()
	for start := time.Now(); ; {
		status, err := p.Jobs.Status(background, id, max(time.Since(start)/50, 100*time.Millisecond))
		require.NoError(w.T, err)
		if status.State != jobs.Running || reached(status) {
			return status
		}
		require.Less(w.T, time.Since(start), 30*time.Minute, "the job hangs: %+v\n%s", status, w.log(p, id, time.Since(start) >= 30*time.Minute))
	}
}

func (w *workshop) log(p *simnet.Peer, id string, wanted bool) string {
	var text strings.Builder
	if wanted {
		lines, err := p.Jobs.Log(background, id)
		require.NoError(w.T, err)
		for _, line := range lines {
			fmt.Fprintln(&text, line.Time.Format("04:05.000"), line.Text)
		}
	}
	return text.String()
}

// midway waits until a share of a running job's maps are done.
func (w *workshop) midway(p *simnet.Peer, id string, share float64) jobs.Status {
	w.T.Helper()
	status := w.until(p, id, func(s jobs.Status) bool { return float64(s.Maps.Done) >= share*float64(s.Maps.Total) })
	require.Equal(w.T, jobs.Running, status.State)
	return status
}

func (w *workshop) end(p *simnet.Peer, id string) jobs.Status {
	w.T.Helper()
	return w.until(p, id, func(jobs.Status) bool { return false })
}

// done waits for a job, and checks its output and counters against a plain run.
func (w *workshop) done(p *simnet.Peer, id string, spec jobs.Spec, input string) jobs.Status {
	w.T.Helper()
	status := w.end(p, id)
	require.Equal(w.T, jobs.Done, status.State, w.log(p, id, true))
	w.wrote(p, spec.Output, spec, input)
	require.Equal(w.T, status.Maps.Total, status.Maps.Done)
	want, _ := plainRun(spec, input)
	counters := map[string]int64{"input_records": int64(strings.Count(input, "\n")), "output_records": int64(strings.Count(want, "\n"))}
	if spec.Params["each"] != "" {
		counters["lines"] = counters["input_records"]
	}
	require.Equal(w.T, counters, status.Counters)
	return status
}

func (w *workshop) run(p *simnet.Peer, spec jobs.Spec, input string) jobs.Status {
	w.T.Helper()
	return w.done(p, w.submit(p, spec).ID, spec, input)
}

func (w *workshop) wrote(p *simnet.Peer, folder string, spec jobs.Spec, input string) {
	w.T.Helper()
	got, err := tryRead(p, w.blocksOf(p, folder))
	require.NoError(w.T, err)
	want, ordered := plainRun(spec, input)
	if !ordered {
		got = sortedLines(got)
	}
	require.True(w.T, got == want, "%s has %d lines, and not the %d of a plain run", folder, strings.Count(got, "\n"), strings.Count(want, "\n"))
	require.Equal(w.T, folder+"/"+jobs.SuccessName, w.list(p, folder)[0].Path)
}

// roles returns a job's coordinator and the other running peers, nearest to the job first.
func (w *workshop) roles(status jobs.Status) (coordinator *simnet.Peer, others []*simnet.Peer) {
	for _, id := range w.Running()[0].Peers.View().Nearest(status.ID, len(w.Peers)) {
		p := w.Peers[slices.IndexFunc(w.Peers, func(p *simnet.Peer) bool { return p.ID() == id })]
		if id.String() == status.Coordinator {
			coordinator = p
		} else if p.Running() {
			others = append(others, p)
		}
	}
	return coordinator, others
}

func workOf(status jobs.Status, p *simnet.Peer) (work jobs.Worker) {
	if i := slices.IndexFunc(status.Workers, func(w jobs.Worker) bool { return w.ID == p.ID().String() }); i >= 0 {
		work = status.Workers[i]
	}
	return work
}

func (w *workshop) topLevel(p *simnet.Peer) (tops []string) {
	for _, path := range w.paths(p) {
		top, _, _ := strings.Cut(path[1:], "/")
		tops = append(tops, "/"+top)
	}
	return slices.Compact(tops)
}
