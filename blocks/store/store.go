// Package store keeps one peer's blocks on disk.
//
// Blocks that arrive together share a file, called a pack, and the index says
// where each is. A pack is synced before the index names it, and removed only
// after the index has durably stopped doing so. So a block in the index is on disk.
package store

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/place"
	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/dht/member"
)

var (
	blockTable = db.Table[entry]("sb")   // by position
	packTable  = db.Table[packUse]("sp") // by pack
)

// entry is a block in the index.
type entry struct {
	_              struct{} `cbor:",toarray"`
	Ref            block.Ref
	Pack           packID
	Offset, Length int64
	Holds          []heldBy      // some of which may have ended
	Damaged        bool          // it has failed verification
	Surplus        time.Duration // the uptime at which it became so, or 0
}

// Config says where the blocks are, and how much room they may take.
type Config struct {
	FS    vfs.FS
	Dir   string
	DB    *db.DB
	Limit *int64 // nil leaves only a part of the disk free
	// Wanted returns the policies of the files that use a block.
	Wanted func(*db.Tx, member.Position) []place.Policy
	// Damaged is told of each block that is found to be so or, with no error, to be sound again.
	Damaged func(member.Position, error)
}

// Store is the blocks in one folder. It is safe for use by many goroutines.
type Store struct {
	config Config
	used   atomic.Int64 // by packs, those being written too
	sealed atomic.Bool
	// run starts the IDs of the packs made since Open, and made counts them.
	run  uint32
	made atomic.Uint32

	mu       sync.Mutex
	folders  [256]bool // known to be on disk
	untidy   map[packID]bool
	dropping map[member.Position]*Drop
}

// Open opens or creates a store.
func Open(config Config) (*Store, error) {
	s := &Store{config: config, run: rand.Uint32(), untidy: map[packID]bool{}, dropping: map[member.Position]*Drop{}}
	return s, errors.Join(db.MakeDir(config.FS, config.Dir), config.DB.View(func(tx *db.Tx) error {
		for key, use := range packTable.Scan(tx, nil) {
			s.used.Add(use.Size)
			if use.untidy() {
				s.untidy[packID(key)] = true
			}
		}
		return nil
	}))
}

// Block is a stored block, and the reasons to keep it.
type Block struct {
	block.Ref
	At     member.Position
	Length int64 // on disk
	// Intact is false once it has failed verification, or if its pack is gone.
	Intact bool
	// Surplus is the uptime since which it has been so, or 0.
	Surplus time.Duration

	Holds []block.Hold
	// Policies are those of its holds and of the files that use it.
	Policies []place.Policy
	// Found is set while it is kept because Recover took it in.
	Found bool
	// Held is the uptime at which its newest hold was placed, or 0 if a file uses it.
	Held time.Duration
}

// Garbage reports whether nothing needs the block.
func (b Block) Garbage() bool { return len(b.Policies) == 0 && !b.Found }

// lookup reads entries within one transaction, looking at each pack and write once.
type lookup struct {
	*Store
	tx     *db.Tx
	sizes  map[packID]int64
	writes map[block.WriteID]Write
}

func (s *Store) view(fn func(lookup)) error   { return s.config.DB.View(s.within(fn)) }
func (s *Store) update(fn func(lookup)) error { return s.config.DB.Update(s.within(fn)) }

func (s *Store) within(fn func(lookup)) func(*db.Tx) error {
	return func(tx *db.Tx) error {
		fn(s.lookup(tx))
		return nil
	}
}

func (s *Store) lookup(tx *db.Tx) lookup {
	return lookup{s, tx, map[packID]int64{}, map[block.WriteID]Write{}}
}

func (l lookup) intact(e entry) bool {
	size, known := l.sizes[e.Pack]
	if !known {
		if info, err := l.config.FS.Stat(l.path(e.Pack)); err == nil {
			size = info.Size()
		}
		l.sizes[e.Pack] = size
	}
	return !e.Damaged && e.Offset+e.Length <= size
}

func (l lookup) describe(at member.Position, e entry) Block {
	b := Block{Ref: e.Ref, At: at, Length: e.Length, Intact: l.intact(e), Surplus: e.Surplus, Policies: l.config.Wanted(l.tx, at)}
	used := len(b.Policies) > 0
	for _, held := range l.current(e.Holds) {
		w := l.write(held.Write)
		if w.Found {
			b.Found = true
			continue
		}
		b.Holds = append(b.Holds, block.Hold{Write: held.Write, Owner: w.Owner, Policy: held.Policy, Lingers: w.Lingers, Committing: w.Committing})
		b.Policies = append(b.Policies, held.Policy)
		if !used {
			b.Held = max(b.Held, held.Placed)
		}
	}
	b.Policies = place.Strongest(b.Policies)
	return b
}

// Blocks describes those of the blocks that are stored.
func (s *Store) Blocks(positions []member.Position) (blocks []Block, err error) {
	err = s.view(func(l lookup) {
		for _, at := range positions {
			if e, found := blockTable.Get(l.tx, at[:]); found {
				blocks = append(blocks, l.describe(at, e))
			}
		}
	})
	return blocks, err
}

// After describes, in order, up to n blocks that lie after a position.
func (s *Store) After(after member.Position, n int) (blocks []Block, err error) {
	err = s.view(func(l lookup) {
		for key, e := range blockTable.From(l.tx, append(after[:], 0)) {
			if blocks = append(blocks, l.describe(member.Position(key), e)); len(blocks) == n {
				return
			}
		}
	})
	return blocks, err
}

// Has reports, without reading them, which of the blocks are stored intact.
func (s *Store) Has(positions ...member.Position) ([]bool, error) {
	has := make([]bool, len(positions))
	return has, s.view(func(l lookup) {
		for i, at := range positions {
			e, found := blockTable.Get(l.tx, at[:])
			has[i] = found && l.intact(e)
		}
	})
}
