package jobs

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/worker"
	"github.com/shoalmr/shoal/jobs/plan"
)

// progressEvery keeps the cost of reporting apart from the number of tasks.
const progressEvery = 20 * time.Millisecond

// A worker whose session broke is asked again, less often each time.
const firstRecruitPause, lastRecruitPause = time.Second, 10 * time.Minute

// crew is the workers that a job may use.
type crew interface {
	// offers returns a Joined event for each, and a channel that is closed when
	// there may be more.
	offers() ([]coord.Event, <-chan struct{})
	up(peer.ID) bool
	// work runs one worker's session, until it breaks or ctx ends.
	work(ctx context.Context, id peer.ID, orders *mailbox, report func(worker.Report)) error
}

// driver gives the coordinator its events and carries out its orders.
type driver struct {
	coordinator *coord.Coordinator
	plan        plan.Plan
	splits      []format.Split
	crew        crew
	progress    func(coord.Progress)

	reports  chan worker.Report
	sessions sync.WaitGroup
	mail     map[peer.ID]*mailbox
	parts    []worker.Part
}

// run returns the job's parts, once no session is left.
func (d *driver) run(ctx context.Context) ([]worker.Part, error) {
	ctx, stop := context.WithCancel(ctx)
	defer d.sessions.Wait()
	defer stop()
	d.reports, d.mail, d.parts = make(chan worker.Report, 256), map[peer.ID]*mailbox{}, make([]worker.Part, d.plan.Parts())
	ticker := time.NewTicker(progressEvery)
	defer ticker.Stop()

	var again <-chan time.Time
	pause := firstRecruitPause
	joined, more := d.recruit(ctx)
	d.deliver(d.coordinator.Start(joined))
	for {
		if ended, err := d.coordinator.Ended(); ended {
			d.progress(d.coordinator.Progress())
			return d.parts, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-ticker.C:
			d.progress(d.coordinator.Progress())
		case <-more:
			more = d.recruitMore(ctx)
		case <-again:
			more = d.recruitMore(ctx)
		case report := <-d.reports:
			if d.take(report); report.Event.Kind == coord.Lost {
				again, pause = time.After(pause), min(2*pause, lastRecruitPause)
			}
		}
	}
}

func (d *driver) recruitMore(ctx context.Context) <-chan struct{} {
	joined, more := d.recruit(ctx)
	for _, event := range joined {
		d.deliver(d.coordinator.Step(event))
	}
	return more
}

// recruit starts a session with each worker that has none.
func (d *driver) recruit(ctx context.Context) (joined []coord.Event, more <-chan struct{}) {
	offers, more := d.crew.offers()
	for _, offer := range offers {
		id := offer.Worker
		if d.mail[id] != nil {
			continue
		}
		orders := newMailbox()
		d.mail[id], joined = orders, append(joined, offer)
		d.sessions.Go(func() { d.session(ctx, id, orders) })
	}
	return joined, more
}

// session passes on a worker's reports, and at last that it is lost. A worker
// may say so itself, when it cannot go on.
func (d *driver) session(ctx context.Context, id peer.ID, orders *mailbox) {
	pass := func(r worker.Report) {
		r.Event.Worker = id
		select {
		case d.reports <- r:
		case <-ctx.Done():
		}
	}
	working, quit := context.WithCancelCause(ctx)
	defer quit(nil)
	err := d.crew.work(working, id, orders, func(r worker.Report) {
		switch r.Event.Kind {
		case coord.Done, coord.Failed, coord.Unreachable:
			pass(r)
		default:
			quit(errors.New(r.Event.Error))
		}
	})
	if ctx.Err() == nil {
		pass(worker.Report{Event: coord.Event{Kind: coord.Lost, Error: err.Error()}})
	}
}

func (d *driver) take(r worker.Report) {
	e := r.Event
	if e.Kind == coord.Lost {
		delete(d.mail, e.Worker)
	}
	if e.Kind == coord.Done && e.Stage == len(d.plan.Stages)-1 && d.coordinator.Running(e) {
		d.parts[e.Task], e.Keepers = r.Part, r.Part.Stored.Holders()
		// Some may have been lost while the part was being written.
		e.Copies, _ = r.Part.Stored.Copies(slices.DeleteFunc(slices.Clone(e.Keepers), func(id peer.ID) bool { return !d.crew.up(id) }))
	}
	d.deliver(d.coordinator.Step(e))
}

func (d *driver) deliver(orders []coord.Order) {
	for _, order := range orders {
		o := worker.Order{Order: order}
		if split, ok := d.plan.SplitOf(order.Stage, order.Task); ok && order.Kind == coord.Run {
			o.Split = d.splits[split]
		}
		d.mail[order.Worker].put(o)
	}
}

// mailbox queues one worker's orders, so that a slow link never holds up the driver.
type mailbox struct {
	mu     sync.Mutex
	orders []worker.Order
	wake   chan struct{}
}

func newMailbox() *mailbox { return &mailbox{wake: make(chan struct{}, 1)} }

func (m *mailbox) put(o worker.Order) {
	m.mu.Lock()
	m.orders = append(m.orders, o)
	m.mu.Unlock()
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// drain hands the orders to fn, in batches, until it fails or ctx ends.
func (m *mailbox) drain(ctx context.Context, fn func([]worker.Order) error) error {
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-m.wake:
		}
		m.mu.Lock()
		orders := m.orders
		m.orders = nil
		m.mu.Unlock()
		if err := fn(orders); err != nil {
			return err
		}
	}
}
