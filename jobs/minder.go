package jobs

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/jobs/internal/worker"
)

const (
	// deputies is how many members, the nearest to a job's ID, watch its coordinator.
	deputies = 3
	// turnTime is how long a deputy leaves to each that is nearer.
	turnTime = time.Second
	// watchTime is how long a coordinator holds a deputy's call.
	watchTime = 2 * time.Second
	// A deputy that is itself cut off waits settleTime longer, as it may just be reconnecting.
	settleTime = 5 * time.Second
	// What a peer knew of a job staleAfter ago may no longer hold.
	staleAfter = time.Minute
)

// wallClock goes on while the machine sleeps, as the monotonic clock may not. It only
// ever makes a peer more wary.
func (s *Service) wallClock() time.Time { return s.node.Now().Round(0) }

// minder is one member's watch on a running job.
type minder struct {
	service   *Service
	id        string
	contact   time.Time // when the job was last known to be running
	lost      time.Time // since when its coordinator has been missed
	takeovers int       // by this peer
	woken     bool      // by a summary, since it last looked; under the service's lock

	mu   sync.Mutex
	seen summary // the latest that a coordinator has said
}

// startMinding needs the lock.
func (s *Service) startMinding(id string) {
	if m := s.minders[id]; m != nil {
		m.woken = true
	} else if s.started && s.ctx.Err() == nil {
		m = &minder{service: s, id: id}
		s.minders[id] = m
		s.busy.Go(m.mind)
	}
}

func (m *minder) mind() {
	s := m.service
	for {
		news := s.news()
		if job, found := s.summaryOf(m.id); s.ctx.Err() == nil && (!found || job.Status.State == Running || m.contests(job) || s.runOf(m.id) != nil) {
			m.look(job, found, news)
			continue
		}
		s.mu.Lock()
		again := m.woken && s.ctx.Err() == nil
		if m.woken = false; !again {
			delete(s.minders, m.id)
		}
		s.mu.Unlock()
		if !again {
			return
		}
	}
}

// contests reports whether a peer that was cut off has given up on a job that this one
// has just seen going on under another coordinator.
func (m *minder) contests(job summary) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return job.Doubtful && !m.stale() && m.seen.Status.State == Running && m.seen.Epoch != job.Epoch && job.Epoch.Coordinator != m.service.node.ID()
}

// look does what is due, and returns when there may be more.
func (m *minder) look(job summary, found bool, news <-chan struct{}) {
	s, pause := m.service, watchTime
	changed := s.node.Changed()
	var ended <-chan struct{}
	switch r, turn := s.runOf(m.id), s.turnFor(job); {
	case r != nil:
		if m.tend(r) {
			return
		}
		ended = r.ended
	case !found:
	case turn >= deputies:
		if m.lost = (time.Time{}); s.shareOf(m.id) != nil && s.node.View().Peer(job.Epoch.Coordinator).Up {
			m.contact = s.wallClock()
		}
	case m.hear(job):
		return
	default:
		if m.lost.IsZero() {
			m.lost = time.Now()
		}
		m.considerTakeover(job, turn)
		pause = min(max(time.Since(m.lost)/8, 20*time.Millisecond), turnTime)
	}
	select {
	case <-s.ctx.Done():
	case <-news:
	case <-changed:
	case <-ended:
	case <-time.After(pause):
	}
}

// tend ends this peer's term if it is superseded, and reports whether it did.
func (m *minder) tend(r *run) bool {
	if m.lost = (time.Time{}); !r.superseded() {
		m.contact = m.service.wallClock()
		m.remember(r.snapshot())
		return false
	}
	r.stop(worker.ErrReplaced)
	<-r.ended
	return true
}

// turnFor returns how many members should take a job over before this one. Its last
// coordinator, having lost it, comes second.
func (s *Service) turnFor(job summary) int {
	if job.Epoch.Coordinator == s.node.ID() {
		return 1
	}
	nearest := slices.DeleteFunc(s.node.View().Trusted().Nearest(job.Status.ID, deputies+1), func(id peer.ID) bool { return id == job.Epoch.Coordinator })
	if turn := slices.Index(nearest, s.node.ID()); turn >= 0 {
		return turn
	}
	return deputies
}

// hear waits on the coordinator for a while, and reports whether it answered.
func (m *minder) hear(job summary) bool {
	state, err := m.service.callCoordinator(m.service.ctx, job, statusRequest{ID: m.id, Wait: watchTime, Log: true})
	if err != nil || state.Status.State != Running {
		return false
	}
	m.contact, m.lost = m.service.wallClock(), time.Time{}
	m.remember(state)
	return true
}

func (m *minder) remember(state summary) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seen = state
}

// latest returns a running job's summary, or what its coordinator has said since.
func (m *minder) latest(job summary) summary {
	m.mu.Lock()
	defer m.mu.Unlock()
	if (m.seen.Epoch == job.Epoch && job.Commits == 0 || job.Doubtful) && m.seen.Status.State == Running {
		return m.seen
	}
	return job
}

var errAlone = errors.New("no other member is in reach to say whether the job has ended; start one")

func (m *minder) stale() bool { return m.service.wallClock().Sub(m.contact).Abs() > staleAfter }

// unsure reports whether, for all that this peer can know, the job ended long ago.
func (m *minder) unsure() bool { return m.stale() && m.service.alone() }

func (s *Service) alone() bool {
	up, down := s.node.Others()
	return up == 0 && down > 0
}

// due reports whether this peer has waited long enough to take over.
func (m *minder) due(turn int) bool {
	s, wait := m.service, time.Duration(turn)*turnTime
	switch _, down := s.node.Others(); {
	case m.unsure():
		return false
	case m.stale() && s.node.CutOff():
		wait += staleAfter
	case down > 1 && s.node.CutOff():
		wait += settleTime << min(m.takeovers, 10) // so that two halves cannot trade the job for ever
	}
	return time.Since(m.lost) >= wait
}

func (m *minder) considerTakeover(job summary, turn int) {
	s := m.service
	if m.unsure() && !job.Doubtful && time.Since(m.lost) >= max(job.Limits.Wait, settleTime) {
		job.Epoch = worker.Epoch{Number: job.Epoch.Number + 1, Coordinator: s.node.ID()}
		_, _ = s.finish(s.ctx, job, errAlone, true) // else it tries again
	}
	if !m.due(turn) {
		return
	}
	deserted, epoch := s.poll(job)
	if !deserted || s.node.Refresh(s.ctx, topic) != nil || !m.due(turn) { // asking shows who is really there
		return
	}
	if now, _ := s.summaryOf(m.id); now.Epoch == job.Epoch && !now.over() {
		m.takeovers++
		s.takeOver(m.latest(now), max(epoch, job.Epoch.Number)+1)
	}
	m.lost = time.Time{}
}
