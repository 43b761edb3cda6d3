// Package home is a peer's folder: its identity, its settings, and the address
// at which the peer running there is reached.
package home

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/wire"
)

const formatVersion = 1

// Home is the path of a peer's folder.
type Home string

// Blocks returns the folder of the block store.
func (h Home) Blocks() string { return h.path("blocks") }

// Index returns the folder of the database.
func (h Home) Index() string { return h.path("index") }

// Scratch returns the folder for jobs' temporary data.
func (h Home) Scratch() string { return h.path("scratch") }

// Cache returns the folder for results that later jobs may reuse.
func (h Home) Cache() string { return h.path("cache") }

// Code is the folder of jobs' builds and side files, as the peer has them.
func (h Home) Code() string { return h.path("code") }

// Builds is the folder in which commands build Go jobs.
func (h Home) Builds() string { return h.path("builds") }

// Synced returns the folder in which sync remembers the local files that it has compared.
func (h Home) Synced() string { return h.path("synced") }

// Log returns the file that a detached peer logs to.
func (h Home) Log() string { return h.path("peer.log") }

func (h Home) path(name string) string { return filepath.Join(string(h), name) }

// Create makes the folder, for its owner's eyes only, if it is missing.
func (h Home) Create() error { return os.MkdirAll(string(h), 0o700) }

// ErrLocked means that a peer is running in the home.
var ErrLocked = errors.New("a peer is already running")

// Lock claims the home for one peer, until unlock is called or the process ends.
func (h Home) Lock() (unlock func() error, err error) {
	if err := h.Create(); err != nil {
		return nil, err
	}
	// Running takes the lock too, for a moment.
	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	lock := flock.New(h.path("lock"))
	if _, err = lock.TryLockContext(ctx, 5*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w in %s; stop it with 'shoal down', or give this one its own --home", ErrLocked, h)
	}
	return lock.Unlock, err
}

// Running reports whether a peer has the home's lock.
func (h Home) Running() bool {
	lock := flock.New(h.path("lock"))
	free, err := lock.TryRLock()
	_ = lock.Unlock() // closing its file frees it in any case
	return err == nil && !free
}

// Membership is a peer's place in its cluster. It is written once.
type Membership struct {
	Identity member.Identity
	Contacts []member.Contact
}

type versioned[T any] struct {
	Version int `json:"version"`
	Value   T   `json:"value"`
}

// Membership returns nil for a home that has not founded or joined a cluster.
func (h Home) Membership() (*Membership, error) {
	m, found, err := read(h.path("identity"), wire.Decode[versioned[Membership]])
	if err != nil || found && m.Identity.Key.Private != nil {
		return &m, err
	}
	if _, err := os.Stat(h.Index()); found || err == nil {
		return nil, fmt.Errorf("%s has a cluster's data but no identity; restore %s, or use a new --home", h, h.path("identity"))
	}
	return nil, nil
}

// SaveMembership makes a membership durable.
func (h Home) SaveMembership(m Membership) error {
	return disk.WriteFile(h.path("identity"), wire.Encode(versioned[Membership]{formatVersion, m}))
}

// Access is how to reach the running peer's API.
type Access struct {
	Address string `json:"address"`
	Token   string `json:"token"`
	PID     int    `json:"pid"`
}

// Access returns what the last peer to run here left, if anything.
func (h Home) Access() (Access, bool, error) { return read(h.path("api.json"), decodeJSON[Access]) }

// SaveAccess writes a file that only the home's owner can read.
func (h Home) SaveAccess(a Access) error { return saveJSON(h.path("api.json"), a) }

// RemoveAccess says that no peer is running.
func (h Home) RemoveAccess() error { return os.Remove(h.path("api.json")) }

func read[T any](path string, decode func([]byte) (versioned[T], error)) (value T, found bool, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, false, nil
	} else if err != nil {
		return value, false, err
	}
	stored, err := decode(data)
	if err != nil && (stored.Version == 0 || stored.Version == formatVersion) {
		return value, true, fmt.Errorf("%s is damaged (%w); repair or restore it", path, err)
	}
	return stored.Value, true, wire.CheckVersion(path, stored.Version, formatVersion)
}

func decodeJSON[T any](data []byte) (stored versioned[T], err error) {
	err = json.Unmarshal(data, &stored)
	return stored, err
}

func saveJSON[T any](path string, value T) error {
	data, err := json.MarshalIndent(versioned[T]{formatVersion, value}, "", "  ")
	data = append(data, '\n')
	if old, _ := os.ReadFile(path); err != nil || bytes.Equal(old, data) { // a full disk must not keep a peer from starting
		return err
	}
	return disk.WriteFile(path, data)
}
