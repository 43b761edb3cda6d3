package store

import (
	"encoding/binary"

	"github.com/shoalmr/shoal/dht/member"
)

// Span stands for the intact blocks in a stretch of the key space, so that two
// peers can agree on many in a few bytes.
type Span struct {
	_           struct{} `cbor:",toarray"`
	First, Last uint64   // the starts of positions
	Count       int
	Sum         uint64 // the exclusive or of their ends
}

func start(at []byte) uint64 { return binary.BigEndian.Uint64(at) }

// Add takes in a block that lies after those so far.
func (s *Span) Add(at member.Position) {
	if s.Last = start(at[:]); s.Count == 0 {
		s.First = s.Last
	}
	s.Count++
	s.Sum ^= start(at[len(at)-8:])
}

// Agrees reports, for each span, whether exactly its blocks are here.
func (s *Store) Agrees(spans []Span) ([]bool, error) {
	agrees := make([]bool, len(spans))
	return agrees, s.view(func(l lookup) {
		for i, theirs := range spans {
			var ours Span
			for key, e := range blockTable.From(l.tx, binary.BigEndian.AppendUint64(nil, theirs.First)) {
				if start(key) > theirs.Last || ours.Count > theirs.Count {
					break
				} else if l.intact(e) {
					ours.Add(member.Position(key))
				}
			}
			agrees[i] = ours == theirs
		}
	})
}
