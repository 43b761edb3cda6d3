package kernel

import (
	"fmt"
	"sync"
	"sync/atomic"
)

// shownBytes is how much of a record an error quotes.
const shownBytes = 200

// Watch lets the engine see whether a task's code gets on, and where it is.
type Watch struct {
	// Careful makes the code take one record at a time, and say which.
	Careful bool

	asked atomic.Bool

	mu     sync.Mutex
	place  Place
	line   int
	record []byte
	inside bool
}

// Place is where some lines start.
type Place struct {
	File   string
	Offset int64
}

// Ask asks for a sign of life, and reports whether the last request is still unanswered.
func (w *Watch) Ask() (silent bool) { return w.asked.Swap(true) }

// Asked is cheap enough to call for each record.
func (w *Watch) Asked() bool { return w.asked.Load() }

// Answer gives a sign of life.
func (w *Watch) Answer() { w.asked.Store(false) }

// Enter notes the record that the code is about to take: the next line of a place
// or, without a place, a key.
func (w *Watch) Enter(place Place, record []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if place != w.place {
		w.place, w.line = place, 0
	}
	w.line, w.record, w.inside = w.line+1, append(w.record[:0], record[:min(len(record), shownBytes+1)]...), true
}

// Leave notes that the code is done with the record.
func (w *Watch) Leave() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inside = false
}

// Blame adds to an error the record that the code is at, if that is known.
func (w *Watch) Blame(err error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	quoted := fmt.Sprintf("%q", w.record[:min(len(w.record), shownBytes)])
	if len(w.record) > shownBytes {
		quoted += "…"
	}
	switch {
	case !w.inside:
		return err
	case w.place.File == "":
		return fmt.Errorf("%w; at the key %s", err, quoted)
	case w.place.Offset == 0:
		return fmt.Errorf("%w; at line %d of %s: %s", err, w.line, w.place.File, quoted)
	}
	return fmt.Errorf("%w; at line %d after byte %d of %s: %s", err, w.line, w.place.Offset, w.place.File, quoted)
}
