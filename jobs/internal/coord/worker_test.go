package coord_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/zeebo/xxh3"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/plan"
)

type taskID struct{ stage, task int }

func idOf(o coord.Order) taskID { return taskID{o.Stage, o.Task} }

func inOrder[V any](m map[taskID]V) []taskID {
	return slices.SortedFunc(maps.Keys(m), func(a, b taskID) int { return cmp.Or(a.stage-b.stage, a.task-b.task) })
}

// data stands for the bytes that an attempt wrote. The coordinator never sees it.
type data struct {
	id       taskID
	digest   lineage.Digest
	counters lineage.Counters
	inputs   []*data // what the attempt really read
}

// output is data with what its worker says of it.
type output struct {
	*data
	result lineage.Result
}

type source struct {
	holder peer.ID
	digest lineage.Digest
}

// gathering is some partitions of every task of a stage.
type gathering struct {
	coord.Order
	got     []*data
	refused []bool // by the holder, who is not asked again until it is announced again
}

// worker follows the rules of packages worker and shuffle, but does a thing only when
// a test says so. It knows only what its orders have told it.
type worker struct {
	*cluster
	id    peer.ID
	zone  string
	slots int
	cache map[taskID]output // outlasts a crash

	away     bool // no other worker can reach it
	attached bool // it has a session with the coordinator
	inbox    []coord.Order
	outbox   []coord.Event

	attempts   map[taskID]coord.Order
	held       map[taskID]output
	noted      map[taskID]lineage.Result
	sources    map[taskID]source
	gatherings []*gathering
	storing    []output
}

// wipe forgets the job.
func (w *worker) wipe() {
	w.attempts, w.held, w.noted = map[taskID]coord.Order{}, map[taskID]output{}, map[taskID]lineage.Result{}
	w.sources, w.gatherings, w.storing = map[taskID]source{}, nil, nil
}

func (w *worker) report(e coord.Event) {
	if e.Worker = w.id; w.attached {
		w.outbox = append(w.outbox, e)
	}
}

// attach starts a session, and returns its first event.
func (w *worker) attach() coord.Event {
	w.attached, w.away = true, false
	offer := &coord.Offer{Name: string(w.id), Zone: w.zone, Slots: w.slots}
	for _, id := range inOrder(w.held) {
		offer.Held = append(offer.Held, w.held[id].result)
	}
	for _, id := range inOrder(w.noted) {
		offer.Noted = append(offer.Noted, w.noted[id])
	}
	for _, id := range inOrder(w.attempts) {
		offer.Running = append(offer.Running, w.attempts[id])
	}
	for _, g := range w.gatherings {
		offer.Gathered = append(offer.Gathered, g.Order)
	}
	for _, id := range inOrder(w.cache) {
		r := lineage.Result{Stage: id.stage, Task: id.task}
		if w.job.Plan.Stages[id.stage].Writes == plan.Files {
			r = w.cache[id].result
		}
		r.Cached = true
		offer.Cached = append(offer.Cached, r)
	}
	return coord.Event{Kind: coord.Joined, Worker: w.id, Offer: offer}
}

// detach breaks the session, with the loss of all that is under way. The tasks go on.
func (w *worker) detach(why string) {
	if w.attached {
		w.attached, w.inbox = false, nil
		w.outbox = []coord.Event{{Kind: coord.Lost, Worker: w.id, Error: why}}
	}
}

func (w *worker) crash() {
	w.detach("it died")
	w.wipe()
	w.away = true
}

// obey carries out the next n orders.
func (w *worker) obey(n int) {
	for _, o := range w.inbox[:n] {
		switch id := idOf(o); o.Kind {
		case coord.Run, coord.Recall, coord.Load:
			delete(w.held, id)
			w.attempts[id] = o
		case coord.Stop:
			delete(w.held, id)
			delete(w.attempts, id)
		case coord.Gather:
			tasks := w.job.Plan.Stages[o.Stage].Tasks
			w.gatherings = append(w.gatherings, &gathering{o, make([]*data, tasks), make([]bool, tasks)})
		case coord.Ready:
			w.ready(id, source{o.Holder, o.Digest})
		case coord.Drop:
			maps.DeleteFunc(w.held, func(id taskID, _ output) bool { return id.stage == o.Stage })
			maps.DeleteFunc(w.sources, func(id taskID, _ source) bool { return id.stage == o.Stage })
			w.gatherings = slices.DeleteFunc(w.gatherings, func(g *gathering) bool { return g.Stage == o.Stage })
		case coord.Note:
			w.noted[id] = *o.Result
		case coord.Store:
			if h, here := w.held[id]; here {
				w.storing = append(w.storing, h)
			}
		default:
			w.t.Fatalf("%s got an order of kind %d", w.id, o.Kind)
		}
	}
	w.inbox = w.inbox[n:]
}

func (w *worker) ready(id taskID, from source) {
	w.sources[id] = from
	for _, g := range w.gatherings {
		if g.Stage != id.stage {
			continue
		}
		if g.refused[id.task] = false; g.got[id.task] != nil && g.got[id.task].digest != from.digest {
			g.got[id.task] = nil
		}
	}
}

// fetch asks once for all that is announced and not yet here.
func (w *worker) fetch() {
	var silent []peer.ID
	for _, g := range w.gatherings {
		for task, got := range g.got {
			id := taskID{g.Stage, task}
			if got != nil || g.refused[task] {
				continue
			}
			from, announced := w.sources[id]
			if !announced || slices.Contains(silent, from.holder) {
				continue
			}
			holder, complaint := w.worker(from.holder), coord.Event{Stage: g.Stage, Task: task, Holder: from.holder}
			if h, here := holder.held[id]; !w.reaches(holder) {
				complaint.Kind, complaint.Error, silent = coord.Unreachable, "no route", append(silent, holder.id)
				w.report(complaint)
			} else if !here || h.digest != from.digest {
				complaint.Kind, complaint.Error, g.refused[task] = coord.Gone, "its worker does not have it", true
				w.report(complaint)
			} else {
				g.got[task] = h.data
			}
		}
	}
}

func (w *worker) reaches(other *worker) bool {
	return w == other || !w.away && !other.away && !w.cuts[linkOf(w.id, other.id)]
}

// inputOf returns all that an attempt reads, if it is here and has the digests that were ordered.
func (w *worker) inputOf(o coord.Order) (inputs []*data, here bool) {
	s := w.job.Plan.Stages[o.Stage]
	for i, from := range s.Needs() {
		partition := 0
		if i < len(s.From) {
			partition = o.Task
		}
		got, digest := w.gathered(from, partition), lineage.NoTasks
		if slices.Contains(got, nil) {
			return nil, false
		}
		for task, d := range got {
			digest.Toggle(task, d.digest)
		}
		if digest != o.Lineage[from].Digest {
			return nil, false
		}
		inputs = append(inputs, got...)
	}
	return inputs, true
}

func (w *worker) gathered(stage, partition int) []*data {
	for _, g := range slices.Backward(w.gatherings) {
		if g.Stage == stage && slices.Contains(g.Partitions, partition) {
			return g.got
		}
	}
	w.t.Fatalf("%s is to read partition %d of stage %d, which it does not gather", w.id, partition, stage)
	return nil
}

// complete ends an attempt, unless it waits for its input.
func (w *worker) complete(id taskID) bool {
	o := w.attempts[id]
	var h output
	var found bool
	switch o.Kind {
	case coord.Recall:
		h, found = w.cache[id]
		h.result.Cached = true
	case coord.Load:
		h, found = w.files[o.Result.File]
		h.result.File = o.Result.File
	default:
		inputs, here := w.inputOf(o)
		if !here {
			return false
		}
		h, found = w.compute(o, inputs), true
	}
	if !found {
		w.fail(id, coord.Missed, "not found")
		return true
	}
	delete(w.attempts, id)
	w.held[id] = h
	w.report(coord.Event{Kind: coord.Done, Stage: id.stage, Task: id.task, Attempt: o.Attempt, Result: &h.result})
	return true
}

func (w *worker) compute(o coord.Order, inputs []*data) output {
	id := idOf(o)
	luck := w.luck(id)
	text := fmt.Append(nil, id, luck)
	for _, input := range inputs {
		text = append(text, input.digest[:]...)
	}
	d := &data{id, xxh3.Hash128(text).Bytes(), lineage.Counters{w.job.Plan.Stages[id.stage].Name: 1 + luck}, inputs}
	h := output{d, lineage.Result{Stage: id.stage, Task: id.task, Lineage: o.Lineage, Maker: w.id, Sum: lineage.Sum{Counters: d.counters}}}
	if split, reads := w.job.Plan.SplitOf(id.stage, id.task); reads {
		h.result.Local = slices.Contains(w.job.Splits[split].Holders, w.id)
	}
	if w.job.Plan.Stages[id.stage].Writes == plan.Files { // a part has no digest
		h.result.File = w.write(h)
	} else {
		h.result.Sum.Digest, h.result.Sum.ShuffleBytes = d.digest, outputBytes
	}
	if w.caches {
		w.cache[id] = h
	}
	return h
}

func (w *worker) write(h output) *names.File {
	file := new(names.File)
	w.files[file], w.written = h, append(w.written, file)
	return file
}

func (w *worker) fail(id taskID, failure coord.Failure, why string) {
	o := w.attempts[id]
	if delete(w.attempts, id); o.Kind != coord.Run {
		failure = coord.Missed
	}
	w.report(coord.Event{Kind: coord.Failed, Stage: id.stage, Task: id.task, Attempt: o.Attempt, Failure: failure, Error: why})
}

// store writes out all that it was told to.
func (w *worker) store() {
	for _, h := range w.storing {
		h.result.File = w.write(h)
		if now, here := w.held[h.id]; here && now.digest == h.digest {
			w.held[h.id] = h
		}
		w.report(coord.Event{Kind: coord.Stored, Stage: h.id.stage, Task: h.id.task, Result: &h.result})
	}
	w.storing = nil
}
