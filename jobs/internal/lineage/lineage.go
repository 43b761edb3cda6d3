// Package lineage names tasks by what they read, and results by what they hold
// and were built on.
package lineage

import (
	"encoding/binary"
	"maps"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/zeebo/xxh3"

	"github.com/shoalmr/shoal/blocks/names"
)

// Digest tells the results of two attempts apart. It guards against chance, not malice.
type Digest [16]byte

// NoTasks is the digest of a stage before any result is counted in.
var NoTasks = Digest{1}

// Toggle counts a task's result into a stage's digest, or out again.
func (d *Digest) Toggle(task int, result Digest) {
	for i, b := range xxh3.Hash128(binary.BigEndian.AppendUint64(result[:], uint64(task))).Bytes() {
		d[i] ^= b
	}
}

// Counters are a job's own totals, by name.
type Counters map[string]int64

// Add adds other counters, or with a sign of -1 takes them away.
func (c Counters) Add(other Counters, sign int64) {
	for name, n := range other {
		if c[name] += sign * n; sign < 0 && c[name] == 0 {
			delete(c, name)
		}
	}
}

// Sum is what a task, or a whole stage, has made.
type Sum struct {
	Digest       Digest   `cbor:"1,keyasint"`
	ShuffleBytes int64    `cbor:"2,keyasint,omitempty"`
	Counters     Counters `cbor:"3,keyasint,omitempty"`
	// Foreign counts the tasks that ran on another release than the job's.
	Foreign int `cbor:"4,keyasint,omitempty"`
}

// Clone returns a copy that shares nothing.
func (s Sum) Clone() Sum {
	s.Counters = maps.Clone(s.Counters)
	return s
}

// Lineage is the sums of all the stages that a task builds on, however
// indirectly, by stage. The sums of other stages are zero.
type Lineage []Sum

// Named is a file of a job's output.
type Named struct {
	_    struct{} `cbor:",toarray"`
	Name string
	File *names.File // nil if it is local
}

// Result describes the output of one attempt at a task.
type Result struct {
	Stage   int     `cbor:"1,keyasint"`
	Task    int     `cbor:"2,keyasint"`
	Sum     Sum     `cbor:"3,keyasint"`
	Lineage Lineage `cbor:"4,keyasint,omitempty"`
	// File has the output, if that is stored as blocks.
	File *names.File `cbor:"5,keyasint,omitempty"`

	// Named has the files of a task that names its own. Its File is then empty.
	Named []Named `cbor:"10,keyasint,omitempty"`

	Maker  peer.ID `cbor:"6,keyasint,omitempty"`
	Local  bool    `cbor:"7,keyasint,omitempty"` // the input was on the maker's own disk
	Cached bool    `cbor:"8,keyasint,omitempty"` // an earlier job made it
	// Stamp is higher for a result that was accepted later.
	Stamp uint64 `cbor:"9,keyasint,omitempty"`
}
