package kernel

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/shoalmr/shoal/blocks/buffer"
)

// entryCost is the memory that sorting takes per record: its entry and a spare.
const entryCost = 32

// Sorter orders a reduce task's records by key, keeping equal keys in the order
// in which they were added. Past its memory it spills sorted runs and merges
// them. Its buffers serve one task after another.
type Sorter struct {
	memory  int
	arena   []byte
	entries []entry
	spare   []entry
	radix   radix
	runs    runs
	merging []*cursor // over segments that came sorted, in place of entries
}

// NewSorter returns a sorter that holds about the given number of bytes.
func NewSorter(memory int) *Sorter { return &Sorter{memory: memory} }

// Start begins a sort of about size bytes. open makes the file for spills, if any.
func (s *Sorter) Start(ctx context.Context, size int64, open func() (Spill, error)) {
	s.runs = runs{ctx: ctx, open: open}
	s.entries, s.merging = s.entries[:0], nil
	// A little over, so that the next task is likely to fit too.
	s.arena = buffer.Grow(s.arena[:0], int(min(size, int64(s.memory))), int(min(size+size/2, int64(s.memory))))
}

// Add adds a segment of size bytes, which fill must write.
func (s *Sorter) Add(size int, fill func(segment []byte) error) error {
	start, err := s.load(size, fill)
	if err != nil {
		return err
	}
	return s.index(start)
}

// AddSorted adds a segment that is in order, and that stays where it is until Finish.
// A sort takes either sorted segments only, or none.
func (s *Sorter) AddSorted(segment []byte) { s.merging = append(s.merging, &cursor{rest: segment}) }

// LoadSorted is AddSorted for a segment of size bytes, which fill must write.
func (s *Sorter) LoadSorted(size int, fill func(segment []byte) error) error {
	start, err := s.load(size, fill)
	if err == nil {
		s.AddSorted(s.arena[start:])
	}
	return err
}

// load returns where in the arena the segment starts.
func (s *Sorter) load(size int, fill func(segment []byte) error) (start int, _ error) {
	if len(s.arena) > 0 && len(s.arena)+size+arenaSlack+len(s.entries)*entryCost > s.memory {
		if err := s.spill(); err != nil {
			return 0, err
		}
	}
	start = len(s.arena)
	s.arena = buffer.Grow(s.arena, size+arenaSlack, min(2*cap(s.arena), s.memory))[:start+size]
	return start, fill(s.arena[start:])
}

// sortInPlace sorts whole records, and overwrites spare meanwhile.
func (s *Sorter) sortInPlace(segment, spare []byte) {
	if inOrder(segment) { // as after a combiner
		return
	}
	s.arena, s.entries = append(slices.Grow(spare[:0], len(segment)+arenaSlack), segment...), s.entries[:0]
	_ = s.index(0) // they are whole
	for records, sorted := s.sortArena(), segment[:0]; records.Next(); {
		sorted = AppendRecord(sorted, records.Key, records.Value)
	}
	s.arena = nil
}

func inOrder(records []byte) bool {
	var last []byte
	for key, _, rest, ok := NextRecord(records); ok; key, _, rest, ok = NextRecord(rest) {
		if bytes.Compare(last, key) > 0 {
			return false
		}
		last = key
	}
	return true
}

// index makes an entry for each record from start on.
func (s *Sorter) index(start int) error {
	arena, wide := s.arena, s.arena[:len(s.arena)+arenaSlack]
	for at := start; at < len(arena); {
		key, end := shortField(arena, at)
		if end < 0 {
			if key, end = field(arena, at); end < 0 {
				return ErrDamaged
			}
		}
		if _, at = shortField(arena, end); at < 0 {
			if _, at = field(arena, end); at < 0 {
				return ErrDamaged
			}
		}
		if len(s.entries) == cap(s.entries) {
			s.entries = buffer.Grow(s.entries, 1<<12, len(s.entries)+len(s.entries)/2)
		}
		s.entries = append(s.entries, entry{loadPrefix(wide, uint32(key), uint32(end)), uint32(key), uint32(end)})
	}
	return nil
}

// Sorted returns the records in order.
func (s *Sorter) Sorted() (*Records, error) {
	if s.runs.file == nil {
		return s.sortArena(), nil
	}
	if err := s.spill(); err != nil {
		return nil, err
	}
	return s.runs.merge(s.memory / 2)
}

// Finish ends the sort, and removes its spills.
func (s *Sorter) Finish() {
	if s.runs.file != nil {
		_ = s.runs.file.Close() // its contents are no longer wanted
	}
	s.runs, s.merging = runs{}, nil
	if cap(s.arena) > s.memory {
		s.arena = nil // grown for a huge record
	}
}

func (s *Sorter) sortArena() *Records {
	if s.merging != nil {
		return newMerger(nil, s.merging)
	}
	if len(s.entries) > 1 {
		s.growSpare()
		s.radix.sort(s.arena, s.entries, s.spare[:len(s.entries)])
	}
	return &Records{arena: s.arena, entries: s.entries}
}

func (s *Sorter) growSpare() { s.spare = buffer.Grow(s.spare[:0], len(s.entries), cap(s.entries)) }

func (s *Sorter) spill() error {
	err := s.runs.add(s.sortArena())
	s.arena, s.entries, s.merging = s.arena[:0], s.entries[:0], nil
	return err
}

// Records is a cursor over sorted records.
type Records struct {
	// Key and Value are those of the current record, valid until Next.
	Key, Value []byte

	arena   []byte
	entries []entry
	warm    int // how many of them have been brought into the cache
	touched byte
	rest    source // of those that are not in the arena
}

type source interface {
	next(into *Records) bool
	failure() error
}

// Next moves to the next record, and reports whether there is one.
func (r *Records) Next() bool {
	if r.warm == 0 {
		if len(r.entries) == 0 {
			return r.rest != nil && r.rest.next(r)
		}
		r.warm = min(len(r.entries), warmBatch)
		r.touched += warm(r.arena, r.entries[:r.warm], 0)
	}
	e := &r.entries[0]
	r.entries, r.warm = r.entries[1:], r.warm-1
	start, end := shortField(r.arena, int(e.end))
	if end < 0 {
		start, end = field(r.arena, int(e.end))
	}
	r.Key, r.Value = r.arena[e.key:e.end], r.arena[start:end]
	return true
}

// Err returns what ended the records early, if anything did.
func (r *Records) Err() error {
	if r.rest == nil {
		return nil
	}
	return r.rest.failure()
}

// Stream returns the records of batches that are in order. more gives io.EOF after the last.
func Stream(more func() ([]byte, error)) *Records { return &Records{rest: &stream{more: more}} }

type stream struct {
	more  func() ([]byte, error)
	batch []byte
	err   error
}

func (s *stream) next(into *Records) (ok bool) {
	for len(s.batch) == 0 {
		if s.err != nil {
			return false
		}
		s.batch, s.err = s.more()
	}
	if into.Key, into.Value, s.batch, ok = NextRecord(s.batch); !ok {
		s.err = ErrDamaged
	}
	return ok
}

func (s *stream) failure() error {
	if s.err == io.EOF { //nolint:errorlint // only a bare EOF is an end
		return nil
	}
	return s.err
}
