package fabric

import (
	"slices"
	"time"
)

const maxSegmentSize = 64 << 10

type segmentKind uint8

const (
	payload segmentKind = iota
	finish
	reset
)

type segment struct {
	kind segmentKind
	data []byte
	due  time.Time // zero while the path holds it
}

func (s *segment) held() bool { return s.due.IsZero() }

func (s *segment) arrived(now time.Time) bool { return !s.held() && !s.due.After(now) }

// split copies b into segments, each freed as soon as it is read.
func split(b []byte) (segments []segment) {
	for chunk := range slices.Chunk(b, maxSegmentSize) {
		segments = append(segments, segment{kind: payload, data: slices.Clone(chunk)})
	}
	return segments
}

// pipe is one direction of a connection: what is sent and not yet read. Due
// times never fall along the queue, and held segments come last.
type pipe struct {
	path     *path
	receiver *conn
	queue    []segment
}

func (p *pipe) send(segments ...segment) {
	first := len(p.queue)
	p.queue = append(p.queue, segments...)
	p.schedule(first)
	if first == 0 {
		p.notify()
	}
}

func (p *pipe) resend() {
	p.schedule(p.countArrived())
	p.notify()
}

// schedule sets the due times from queue[first] on.
func (p *pipe) schedule(first int) {
	now := time.Now()
	for i := first; i < len(p.queue); i++ {
		s := &p.queue[i]
		if !p.path.open {
			s.due = time.Time{}
			continue
		}
		s.due = p.path.carry(len(s.data), now)
		if i > 0 {
			s.due = later(s.due, p.queue[i-1].due)
		}
	}
}

// notify tells the receiver that the head of the queue has changed.
func (p *pipe) notify() {
	if p.receiver.released {
		p.bounce()
	} else {
		p.receiver.changed.wake()
	}
}

// bounce answers with a reset once bytes arrive at an end that is gone.
func (p *pipe) bounce() {
	back := p.receiver.out
	switch {
	case back.endsInReset():
		p.queue = nil
	case len(p.queue) == 0 || p.queue[0].kind != payload || p.queue[0].held() || p.path.to.off:
	case p.queue[0].arrived(time.Now()):
		p.queue = nil
		back.send(segment{kind: reset})
	default:
		// Nobody may be reading or writing then, so only a timer can notice.
		time.AfterFunc(time.Until(p.queue[0].due), func() {
			mu := &p.receiver.host.network.mu
			mu.Lock()
			defer mu.Unlock()
			p.bounce()
		})
	}
}

// read moves bytes that have arrived into b.
func (p *pipe) read(b []byte, now time.Time) (n int) {
	for n < len(b) && len(p.queue) > 0 && p.queue[0].kind == payload && p.queue[0].arrived(now) {
		head := &p.queue[0]
		copied := copy(b[n:], head.data)
		n, head.data = n+copied, head.data[copied:]
		if len(head.data) == 0 {
			p.discard(1)
		}
	}
	return n
}

func (p *pipe) discard(count int) {
	clear(p.queue[:count])
	if p.queue = p.queue[count:]; len(p.queue) == 0 {
		p.queue = nil
	}
}

func (p *pipe) dropHeld() {
	p.queue = slices.DeleteFunc(p.queue, func(s segment) bool { return s.held() })
}

func (p *pipe) countArrived() (count int) {
	for now := time.Now(); count < len(p.queue) && p.queue[count].arrived(now); {
		count++
	}
	return count
}

func (p *pipe) endsInReset() bool { return len(p.queue) > 0 && p.queue[len(p.queue)-1].kind == reset }

func (p *pipe) resetArrived(now time.Time) bool {
	return p.endsInReset() && p.queue[len(p.queue)-1].arrived(now)
}

func (p *pipe) forget() {
	p.queue = nil
	p.path.pipes = slices.DeleteFunc(p.path.pipes, func(other *pipe) bool { return other == p })
}
