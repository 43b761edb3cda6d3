// Package coord is a job's coordinator, as a pure state machine: it has no
// clock, goroutine or I/O, and the same events always give the same orders.
//
// The caller feeds it events through Step, ticks among them, and delivers the
// orders to each worker in the order given. It must send Lost for a worker whose
// orders or events may have gone missing, and nothing more from that worker until
// it has Joined again and said what it has. A coordinator that takes a job over
// starts in the same way as the first, as it knows only what workers tell it.
//
// The coordinator never relates a map to a reducer. It tells each worker which
// partitions to gather, and announces each map's output once, so its work grows
// with the number of tasks.
package coord

import (
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Job is what a coordinator is given to do.
type Job struct {
	ID string
	// Series, if set, places partitions where earlier jobs with the same one had them.
	Series string
	Epoch  uint32 // keeps its attempts apart from those of earlier coordinators
	Plan   plan.Plan
	Splits []Split
	Wait   time.Duration // for input or workers that are out of reach
	// Stores is set if workers can store a stage's output as blocks.
	Stores bool
}

// Split is what scheduling knows of a split of the input.
type Split struct {
	File    string
	Holders []peer.ID // peers that have it on their own disks
	Blocks  int
	Bytes   int64
	Zone    string // if set, the only zone in which it may be read
}

// EventKind says what happened.
type EventKind uint8

// The kinds of event.
const (
	Tick        EventKind = iota + 1 // the coordinator has run for Now
	Joined                           // Worker makes an Offer
	Lost                             // Worker is gone, with all that it held
	Done                             // an attempt ended with Result
	Failed                           // an attempt ended with Error
	Unreachable                      // Worker cannot get a task's output from Holder
	Gone                             // Holder does not have a task's output, or its part is out of reach
	Stored                           // a task's output is now in Result's file
	Said                             // an attempt says in Log how it gets on
)

// Failure says what to make of an attempt's error.
type Failure uint8

// The kinds of failure.
const (
	Faulty   Failure = iota // the task, or the worker
	Hopeless                // another attempt would fail the same way
	Starved                 // its input, or room for its output, is out of reach
	Missed                  // the result that it was to load is not to be had
	Blamed                  // Faulty, at a record that the error names
)

// Event is news for the coordinator.
type Event struct {
	Kind    EventKind       `cbor:"1,keyasint"`
	Worker  peer.ID         `cbor:"-"` // known from the connection
	Now     time.Duration   `cbor:"-"`
	Offer   *Offer          `cbor:"2,keyasint,omitempty"`
	Stage   int             `cbor:"3,keyasint,omitempty"`
	Task    int             `cbor:"4,keyasint,omitempty"`
	Attempt uint64          `cbor:"5,keyasint,omitempty"`
	Result  *lineage.Result `cbor:"6,keyasint,omitempty"`
	Holder  peer.ID         `cbor:"7,keyasint,omitempty"`
	Error   string          `cbor:"8,keyasint,omitempty"`
	Failure Failure         `cbor:"9,keyasint,omitempty"`
	Log     []string        `cbor:"10,keyasint,omitempty"` // what the attempt logged
	// Evidence has what it takes to run the record at fault again.
	Evidence *names.File `cbor:"11,keyasint,omitempty"`
}

// Offer is a worker's slots, and all that it has of the job.
type Offer struct {
	Name  string `cbor:"-"`
	Zone  string `cbor:"-"`
	Slots int    `cbor:"-"`

	Held     []lineage.Result // its own output
	Noted    []lineage.Result // as a witness
	Cached   []lineage.Result // of earlier jobs; of shuffled output, only which task it is for
	Running  []Order
	Gathered []Order
}

// OrderKind says what a worker is to do.
type OrderKind uint8

// The kinds of order.
const (
	Run    OrderKind = iota + 1 // run a task, in place of any attempt at it there
	Recall                      // Run by loading its result from the cache
	Load                        // Run by loading Result's file
	Stop                        // end any attempt at a task, and forget its output
	Gather                      // collect Partitions of a stage's output
	Ready                       // a task's output has Digest, and is at Holder
	Store                       // store a task's output as blocks
	Note                        // remember Result for the next coordinator
	Drop                        // forget all of a stage's output, own and gathered
	Log                         // for no worker: Text belongs in the job's log
)

// Order is an instruction for some workers.
type Order struct {
	Kind    OrderKind       `cbor:"1,keyasint"`
	To      []peer.ID       `cbor:"-"`
	Stage   int             `cbor:"2,keyasint,omitempty"`
	Task    int             `cbor:"3,keyasint,omitempty"`
	Attempt uint64          `cbor:"4,keyasint,omitempty"`
	Lineage lineage.Lineage `cbor:"5,keyasint,omitempty"` // the only input that the attempt may use
	// Careful asks for the record at fault, should the attempt fail.
	Careful    bool            `cbor:"6,keyasint,omitempty"`
	Holder     peer.ID         `cbor:"7,keyasint,omitempty"`
	Digest     lineage.Digest  `cbor:"8,keyasint,omitzero"`
	Partitions []int           `cbor:"9,keyasint,omitempty"`
	Result     *lineage.Result `cbor:"10,keyasint,omitempty"`
	Number     int             `cbor:"11,keyasint,omitempty"` // of the attempt, among the task's
	Text       string          `cbor:"-"`
	Printed    string          `cbor:"-"` // in Text, what a task has logged
}
