// Package db is a peer's index: one Pebble database that holds its ledger, its
// tree of names and the whereabouts of its blocks. Most keys are hashes, which a
// log-structured tree takes at any size and in a fixed amount of memory.
//
// Updates are atomic and run one at a time. They show at once, and reach the
// disk in order, at the latest with the next Sync.
package db

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/wire"
)

const (
	formatVersion = 1
	cacheSize     = 16 << 20
)

var versionTable = Table[int]("dv")

// Config says where the database is.
type Config struct {
	FS  vfs.FS
	Dir string
	// Reserve is the room set aside for when the disk fills up, if not the default.
	Reserve int64
	Log     *slog.Logger
}

// DB is safe for use by many goroutines.
type DB struct {
	pebble  *pebble.DB
	reserve *reserve
	turn    chan struct{} // held by the running update
	// These count updates, so that a Sync with nothing to do costs nothing.
	begun, committed, synced atomic.Uint64

	opened      time.Time
	earlierRuns time.Duration

	mu      sync.Mutex // orders enter against Close
	closing chan struct{}
	users   sync.WaitGroup
}

// Open opens or creates a database, and refuses one of another format version.
func Open(config Config) (*DB, error) {
	if err := MakeDir(config.FS, config.Dir); err != nil {
		return nil, err
	}
	d := &DB{reserve: newReserve(config), turn: make(chan struct{}, 1), closing: make(chan struct{}), opened: time.Now()}
	// Opening turns the log into a table, and would try for ever.
	if err := d.reserve.makeRoom(d.reserve.Reserve*3/4, forRunning, forStarting); err != nil {
		return nil, err
	}
	options := &pebble.Options{
		FS:                 vfs.OnDiskFull(config.FS, d.reserve.onDiskFull),
		FormatMajorVersion: pebble.FormatValueSeparation,
		CacheSize:          cacheSize,
		Logger:             logger{config.Log},
		DisableTableStats:  true,
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	var err error
	if d.pebble, err = pebble.Open(config.Dir, options); err != nil {
		return nil, fmt.Errorf("cannot open the index in %s: %w", config.Dir, err)
	}
	err = d.Update(func(tx *Tx) error {
		d.earlierRuns, _ = uptimeTable.Get(tx, nil)
		if version, found := versionTable.Get(tx, nil); found {
			return wire.CheckVersion(config.Dir, version, formatVersion)
		}
		versionTable.Put(tx, nil, formatVersion)
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, d.pebble.Close())
	}
	d.reserve.restore()
	d.users.Go(d.keepHouse)
	return d, nil
}

// MakeDir durably makes a folder, for its owner's eyes only, in one that exists.
func MakeDir(fs vfs.FS, dir string) error {
	if err := fs.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return SyncDir(fs, fs.PathDir(dir))
}

// SyncDir makes the names in a folder durable.
func SyncDir(fs vfs.FS, dir string) error {
	f, err := fs.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Close waits for the running transactions, and closes the database. Call it once.
func (d *DB) Close() error {
	d.saveUptime()
	d.mu.Lock()
	close(d.closing)
	d.mu.Unlock()
	d.users.Wait()
	return d.pebble.Close()
}

func (d *DB) use(fn func() error) error {
	d.mu.Lock()
	select {
	case <-d.closing:
		d.mu.Unlock()
		return fault.Errorf(fault.Unavailable, "the peer is stopping")
	default:
		d.users.Add(1)
		d.mu.Unlock()
	}
	defer d.users.Done()
	return fn()
}

// View lets fn read the database as it is at one moment.
func (d *DB) View(fn func(*Tx) error) error {
	return d.use(func() error {
		snapshot := d.pebble.NewSnapshot()
		tx := &Tx{reader: snapshot}
		return cmp.Or(tx.run(fn), snapshot.Close())
	})
}

// Update makes all of fn's changes or, if it fails, none.
func (d *DB) Update(fn func(*Tx) error) error {
	return d.use(func() error {
		d.turn <- struct{}{}
		defer func() { <-d.turn }()
		batch := d.pebble.NewIndexedBatch()
		tx := &Tx{reader: batch, batch: batch}
		err := tx.run(fn)
		if err == nil && !batch.Empty() {
			err = d.commit(batch)
		}
		for i := 0; err == nil && i < len(tx.onCommit); i++ {
			tx.onCommit[i]()
		}
		return cmp.Or(err, batch.Close())
	})
}

func (d *DB) commit(batch *pebble.Batch) error {
	if err := d.reserve.makeRoom(int64(batch.Len()), forRunning); err != nil {
		return err
	}
	d.begun.Add(1)
	defer d.committed.Add(1)
	return batch.Commit(pebble.NoSync)
}

// Sync makes durable all that can be seen. Callers that come together share a sync.
func (d *DB) Sync() error {
	if d.synced.Load() == d.begun.Load() {
		return nil
	}
	return d.use(func() error {
		covered := d.committed.Load()
		if err := d.pebble.LogData(nil, pebble.Sync); err != nil {
			return err
		}
		d.synced.Store(covered) // a lower count than another's only costs a sync
		return nil
	})
}

type logger struct{ *slog.Logger }

func (logger) Infof(string, ...any) {}

func (l logger) Errorf(format string, args ...any) {
	l.Warn("the index reports a problem", "error", fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble calls it when it no longer knows what is on the disk.
func (l logger) Fatalf(format string, args ...any) {
	l.Error("the index has failed; check the disk, and start the peer again", "error", fmt.Sprintf(format, args...))
	os.Exit(1)
}
