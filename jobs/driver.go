package jobs

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/coord"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/internal/worker"
)

const (
	tickEvery = 100 * time.Millisecond
	// progressEvery keeps the cost of reporting apart from the number of tasks.
	progressEvery = 10 * time.Millisecond
	// musterTime is how long the first workers have to say what they have, before
	// work is given out without them.
	musterTime = time.Second
	// A worker whose session broke is asked again, less often each time.
	firstRecruitPause, lastRecruitPause = 500 * time.Millisecond, 30 * time.Second
)

// recruit is a worker that a job may use.
type recruit struct {
	id         peer.ID
	name, zone string
	slots      int
}

// crew is the workers that a job may use.
type crew interface {
	recruits() []recruit
	// work runs one worker's session, until it breaks or ctx ends.
	work(ctx context.Context, id peer.ID, orders *mailbox[worker.Order], report func(coord.Event)) error
}

// driver gives a job's coordinator its events and carries out its orders.
type driver struct {
	job      coord.Job
	splits   []format.Split
	crew     crew
	progress func(coord.Progress)
	log      func(string)
	printed  func(string) // if set, is given what tasks log
	// publish makes the parts the job's output, or lists those that are out of reach.
	publish func(context.Context, []lineage.Result) (missing []int, err error)

	coordinator *coord.Coordinator
	events      *mailbox[news]
	sessions    sync.WaitGroup
	links       map[peer.ID]*link
}

// news is an event, and for the end of a session its cause.
type news struct {
	coord.Event
	err error
}

// link is the driver's dealings with one worker.
type link struct {
	orders *mailbox[worker.Order] // nil between sessions
	joined bool
	since  time.Time // its last session began or ended
	pause  time.Duration
}

// run returns once the output is published or the job cannot go on, and no session is left.
func (d *driver) run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer d.sessions.Wait()
	defer stop()
	d.coordinator, d.events, d.links = coord.New(d.job), newMailbox[news](), map[peer.ID]*link{}
	pending, err := d.muster(ctx)
	started, ticker := time.Now(), time.NewTicker(tickEvery)
	defer ticker.Stop()
	for reported := started; err == nil; pending = d.events.take() {
		for i := 0; i < len(pending) && err == nil; i++ {
			err = d.take(pending[i])
		}
		if ended, failure := d.coordinator.Ended(); ended && err == nil {
			if d.progress(d.coordinator.Progress()); failure != nil {
				return failure
			}
			parts := d.coordinator.Parts()
			missing, err := d.publish(ctx, parts)
			if len(missing) == 0 {
				return err
			}
			d.redo(parts, missing)
		}
		if time.Since(reported) >= progressEvery {
			reported = time.Now()
			d.progress(d.coordinator.Progress())
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-d.events.wake:
		case <-ticker.C:
			d.recruit(ctx)
			d.step(coord.Event{Kind: coord.Tick, Now: time.Since(started)})
		}
	}
	return err
}

// muster starts the coordinator with the workers that answer in time, and returns
// what else they have said meanwhile.
func (d *driver) muster(ctx context.Context) (later []news, err error) {
	d.recruit(ctx)
	var joined []coord.Event
	deadline := time.After(musterTime)
	for heard := map[peer.ID]bool{}; len(heard) < len(d.links) && deadline != nil; {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-deadline:
			deadline = nil
		case <-d.events.wake:
		}
		for _, n := range d.events.take() {
			if heard[n.Worker] = true; n.Kind == coord.Joined {
				joined, d.links[n.Worker].joined = append(joined, n.Event), true
			} else {
				later = append(later, n)
			}
		}
	}
	if slices.ContainsFunc(later, news.replaced) {
		return nil, worker.ErrReplaced
	}
	d.deliver(d.coordinator.Start(joined))
	d.progress(d.coordinator.Progress())
	return later, nil
}

func (n news) replaced() bool { return n.err != nil && fault.Is(n.err, fault.Stale) }

// recruit starts a session with each worker that has none.
func (d *driver) recruit(ctx context.Context) {
	for _, r := range d.crew.recruits() {
		if d.links[r.id] == nil {
			d.links[r.id] = new(link)
		}
		l := d.links[r.id]
		if l.orders != nil || time.Since(l.since) < l.pause {
			continue
		}
		orders := newMailbox[worker.Order]()
		l.orders, l.since = orders, time.Now()
		d.sessions.Go(func() {
			err := d.crew.work(ctx, r.id, orders, func(e coord.Event) {
				if e.Worker = r.id; e.Offer != nil {
					e.Offer.Name, e.Offer.Zone, e.Offer.Slots = r.name, r.zone, r.slots
				}
				if e.Kind != coord.Tick && e.Kind != coord.Lost {
					d.events.put(news{Event: e})
				}
			})
			d.events.put(news{coord.Event{Kind: coord.Lost, Worker: r.id, Error: err.Error()}, fmt.Errorf("%s: %w", r.name, err)})
		})
	}
}

func (d *driver) take(n news) error {
	switch l := d.links[n.Worker]; {
	case n.replaced():
		return worker.ErrReplaced
	case n.Kind == coord.Joined:
		l.joined = true
	case n.Kind == coord.Lost:
		if !l.joined && l.pause == 0 && !fault.Is(n.err, fault.Unavailable) {
			d.log(fmt.Sprint("cannot use ", n.err))
		}
		if time.Since(l.since) > lastRecruitPause {
			l.pause = 0
		}
		*l = link{since: time.Now(), pause: min(max(2*l.pause, firstRecruitPause), lastRecruitPause)}
	}
	d.step(n.Event)
	return nil
}

func (d *driver) redo(parts []lineage.Result, missing []int) {
	for _, i := range missing {
		d.step(coord.Event{Kind: coord.Gone, Stage: parts[i].Stage, Task: parts[i].Task, Error: "the peers that stored it are out of reach"})
	}
}

func (d *driver) step(e coord.Event) { d.deliver(d.coordinator.Step(e)) }

func (d *driver) deliver(orders []coord.Order) {
	for _, order := range orders {
		o := worker.Order{Order: order}
		if order.Kind == coord.Log {
			if d.log(order.Text); d.printed != nil && order.Printed != "" {
				d.printed(order.Printed)
			}
		} else if split, ok := d.job.Plan.SplitOf(order.Stage, order.Task); ok && order.Kind == coord.Run {
			o.Split = d.splits[split]
		}
		for _, id := range order.To {
			d.links[id].orders.put(o)
		}
	}
}

// weigh returns what scheduling needs to know of splits, but for their holders.
func weigh(splits []format.Split) []coord.Split {
	weights := make([]coord.Split, len(splits))
	for i, split := range splits {
		weights[i] = coord.Split{File: split[0].File, Blocks: split.Blocks(), Bytes: split.Size(), Zone: split[0].Policy.Zone}
	}
	return weights
}

// obeyHere is crew.work for a job in this process.
func obeyHere(ctx context.Context, job *worker.Job, epoch worker.Epoch, orders *mailbox[worker.Order], report func(coord.Event)) error {
	session, ctx, err := job.Attach(ctx, epoch, report)
	if err != nil {
		return err
	}
	defer session.Detach()
	return orders.drain(ctx, session.Obey)
}
