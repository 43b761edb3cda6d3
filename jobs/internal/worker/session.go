package worker

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Epoch is one peer's term as a job's coordinator.
type Epoch struct {
	Number      uint32
	Coordinator peer.ID `cbor:",omitempty"`
}

// Compare orders epochs, the later last.
func (e Epoch) Compare(other Epoch) int {
	return cmp.Or(cmp.Compare(e.Number, other.Number), cmp.Compare(e.Coordinator, other.Coordinator))
}

// ErrReplaced tells a coordinator that another has taken the job over.
var ErrReplaced = fault.Errorf(fault.Stale, "another peer has taken the job over")

// Order is a coordinator's order, with the split that a task is to read.
type Order struct {
	_     struct{} `cbor:",toarray"`
	Order coord.Order
	Split format.Split
}

// Session joins a job to one coordinator.
type Session struct {
	job    *Job
	report func(coord.Event)
	stop   context.CancelCauseFunc
}

// Attach makes the job obey a coordinator, unless it has known a later one. The first
// event says what the job has; report must not block. The context ends with the
// session. The caller must call Detach.
func (j *Job) Attach(ctx context.Context, epoch Epoch, report func(coord.Event)) (*Session, context.Context, error) {
	offer := &coord.Offer{Cached: j.cached(ctx)}
	j.mu.Lock()
	defer j.mu.Unlock()
	if epoch.Compare(j.epoch) < 0 {
		return nil, nil, ErrReplaced
	}
	if j.session != nil && epoch == j.epoch {
		j.session.stop(fault.Errorf(fault.Unavailable, "its coordinator has called again"))
	} else if j.session != nil {
		j.session.stop(ErrReplaced)
	}
	ctx, stop := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(j.ctx, func() { stop(context.Cause(j.ctx)) })
	j.epoch, j.session = epoch, &Session{j, report, func(why error) { unhook(); stop(why) }}
	offer.Noted, offer.Gathered = slices.Collect(maps.Values(j.noted)), slices.Clone(j.gathered)
	for _, h := range j.held {
		offer.Held = append(offer.Held, h.result)
	}
	for _, a := range j.attempts {
		offer.Running = append(offer.Running, a.order)
	}
	j.report(coord.Event{Kind: coord.Joined, Offer: offer})
	return j.session, ctx, nil
}

// Following returns the latest epoch that the job has obeyed, and whether it still hears from it.
func (j *Job) Following() (_ Epoch, attached bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.epoch, j.session != nil
}

// report needs the lock. What no coordinator hears, the next one finds in the offer.
func (j *Job) report(e coord.Event) {
	if j.session != nil {
		j.session.report(e)
	}
}

// Detach ends the session. The job's tasks go on.
func (s *Session) Detach() {
	s.job.mu.Lock()
	defer s.job.mu.Unlock()
	if s.stop(nil); s.job.session == s {
		s.job.session = nil
	}
}

// Obey starts on some orders, without waiting for anything.
func (s *Session) Obey(orders []Order) error {
	j := s.job
	j.mu.Lock()
	defer j.mu.Unlock()
	for i := 0; i < len(orders) && j.session == s && j.ctx.Err() == nil; i++ {
		if err := j.obey(orders[i].Order, orders[i].Split); err != nil {
			return err
		}
	}
	return nil
}

// obey needs the lock.
func (j *Job) obey(o coord.Order, split format.Split) error {
	if o.Kind == coord.Gather {
		j.gathered = append(j.gathered, o)
		return j.exchange.Gather(o.Stage, o.Partitions)
	}
	if o.Kind == coord.Drop && o.Stage >= 0 && o.Stage < len(j.Program.Plan.Stages) {
		j.drop(o.Stage)
		return nil
	}
	if !j.Program.Plan.Has(o.Stage, o.Task) || !j.wellFormed(o, split) {
		return fault.Errorf(fault.Invalid, "malformed order for task %d of stage %d", o.Task, o.Stage)
	}
	switch id := (taskID{o.Stage, o.Task}); o.Kind {
	case coord.Ready:
		j.exchange.Ready(o.Stage, o.Task, o.Holder, o.Digest)
	case coord.Run, coord.Recall, coord.Load:
		j.forget(id)
		j.start(o, split)
	case coord.Stop:
		j.forget(id)
	case coord.Note:
		j.noted[id] = *o.Result
	case coord.Store:
		if h, here := j.held[id]; here {
			release := j.exchange.Use(o.Stage)
			j.busy.Go(func() {
				defer release()
				j.storeAsBlocks(h)
			})
		}
	default:
		return fault.Errorf(fault.Invalid, "unknown kind of order %d", o.Kind)
	}
	return nil
}

func (j *Job) wellFormed(o coord.Order, split format.Split) bool {
	switch o.Kind {
	case coord.Run:
		stage := j.Program.Plan.Stages[o.Stage]
		return (len(split) > 0 || stage.Reads == plan.Partition) && !slices.ContainsFunc(stage.Needs(), func(need int) bool { return need >= len(o.Lineage) })
	case coord.Recall:
		return j.Keys != nil
	case coord.Load:
		return o.Result != nil && o.Result.File != nil
	default:
		return o.Kind != coord.Note || o.Result != nil
	}
}

// drop needs the lock.
func (j *Job) drop(stage int) {
	for task := range j.Program.Plan.Stages[stage].Tasks {
		j.forget(taskID{stage, task})
	}
	j.gathered = slices.DeleteFunc(j.gathered, func(o coord.Order) bool { return o.Stage == stage })
	j.exchange.Drop(stage)
	if len(j.unsaved) > 0 { // their room is free only once they are in the cache
		j.busy.Go(func() { j.flush(j.lasting) })
	}
}

// forget needs the lock.
func (j *Job) forget(id taskID) {
	if a := j.attempts[id]; a != nil {
		a.abort(context.Canceled)
	}
	delete(j.attempts, id)
	delete(j.held, id)
	j.exchange.Withdraw(id.stage, id.task)
}
