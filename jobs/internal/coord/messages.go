// Package coord is a job's coordinator, as a pure state machine: it has no
// clock, goroutine or I/O, and the same events always give the same orders.
//
// The caller feeds it events through Step and delivers the orders to each worker
// in the order given. It must send Lost for a worker whose orders or events may
// have gone missing, and nothing more from that worker until it has Joined
// again, knowing nothing. Once Ended reports true, there are no more orders.
//
// The coordinator never relates a map to a reducer. It tells each worker which
// partitions to gather and where each map's output is, so its work grows with
// tasks times workers at most, never with maps times reducers.
package coord

import "github.com/libp2p/go-libp2p/core/peer"

// EventKind says what happened.
type EventKind uint8

// The kinds of event.
const (
	Joined      EventKind = iota + 1 // Worker offers Slots, in Zone
	Lost                             // Worker is gone, with all that it held
	Done                             // Worker finished a task
	Failed                           // a task's attempt ended with Error
	Unreachable                      // Worker cannot get a task's output from Holder
)

// Event is news for the coordinator.
type Event struct {
	Kind        EventKind
	Worker      peer.ID `cbor:"-"` // known from the connection
	Slots       int     `cbor:"-"`
	Zone        string  `cbor:"-"`
	Stage, Task int
	Holder      peer.ID `cbor:",omitempty"`

	Local        bool  // the input was on the worker's own disk
	ShuffleBytes int64 // written by the task
	// A part of the output was stored on the Keepers, and each of its blocks is sure
	// to have Copies left.
	Keepers []peer.ID `cbor:"-"`
	Copies  int       `cbor:"-"`

	Error    string
	Hopeless bool // another attempt would fail the same way
}

// OrderKind says what a worker is to do.
type OrderKind uint8

// The kinds of order.
const (
	Run    OrderKind = iota + 1 // run a task
	Gather                      // collect Partitions of a stage's output
	Ready                       // a task's output is at Holder
)

// Order is an instruction for one worker.
type Order struct {
	Kind        OrderKind
	Worker      peer.ID `cbor:"-"`
	Stage, Task int
	Holder      peer.ID `cbor:",omitempty"`
	Partitions  []int   `cbor:",omitempty"`
}

// Split is what scheduling knows of a split of the input.
type Split struct {
	Holders []peer.ID // peers that have it on their own disks
	Blocks  int
	Zone    string // if set, the only zone in which it may be read
}
