// Package cache keeps tasks' results in files, up to a size, and drops those
// that were used longest ago. Nothing is synced: readers verify what they read.
package cache

import (
	"bufio"
	"container/list"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoalmr/shoal/jobs/internal/lineage"
)

const (
	// leastSize stands for what a file costs the disk and the index, however small.
	leastSize = 16 << 10
	// spareRoom is left free on the disk, whatever the limit.
	spareRoom = 256 << 20
)

// Config says where a cache is, and whose results it has.
type Config struct {
	FS     vfs.FS
	Dir    string
	Limit  int64
	Engine string // results of any other build of the engine are never found
}

// Cache is one peer's results. A nil Cache has none, and keeps none.
type Cache struct {
	config Config

	mu      sync.Mutex
	entries map[string]*list.Element
	order   list.List // of *entry, the longest unused first
	size    int64
}

type entry struct {
	name    string
	size    int64
	write   func(io.Writer) error // nil once someone has begun to write it
	written chan struct{}
}

// Open takes in the results of earlier starts.
func Open(config Config) (*Cache, error) {
	if err := config.FS.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, err
	}
	names, err := config.FS.List(config.Dir)
	if err != nil {
		return nil, err
	}
	c := &Cache{config: config, entries: map[string]*list.Element{}}
	var files []fs.FileInfo
	for _, name := range names {
		if info, err := config.FS.Stat(c.path(name)); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	written := make(chan struct{})
	close(written)
	for _, info := range files {
		c.add(&entry{name: info.Name(), size: info.Size(), written: written})
	}
	return c, nil
}

func (c *Cache) path(name string) string { return c.config.FS.PathJoin(c.config.Dir, name) }

func (c *Cache) name(key lineage.Key) string {
	own := lineage.KeyOf(append(key[:], c.config.Engine...))
	return hex.EncodeToString(own[:])
}

// Limit returns the most that the cache holds.
func (c *Cache) Limit() int64 {
	if c == nil {
		return 0
	}
	return c.config.Limit
}

// Cost returns how much of the limit a result of this size takes.
func Cost(size int64) int64 { return max(size, leastSize) }

// add needs the lock.
func (c *Cache) add(e *entry) {
	e.size = Cost(e.size)
	c.entries[e.name], c.size = c.order.PushBack(e), c.size+e.size
	for c.size > c.config.Limit {
		c.remove(c.order.Front().Value.(*entry))
	}
}

// remove needs the lock. The file of an entry that is being written is removed again afterwards.
func (c *Cache) remove(e *entry) {
	if c.listed(e) {
		c.order.Remove(c.entries[e.name])
		delete(c.entries, e.name)
		c.size -= e.size
	}
	if c.entries[e.name] == nil {
		_ = c.config.FS.Remove(c.path(e.name)) // else the next start finds it
	}
}

func (c *Cache) listed(e *entry) bool {
	return c.entries[e.name] != nil && c.entries[e.name].Value == e
}

// use returns nil if there is no such entry.
func (c *Cache) use(key lineage.Key) *entry {
	if c == nil {
		return nil
	}
	name := c.name(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.entries[name]
	if found == nil {
		return nil
	}
	c.order.MoveToBack(found)
	return found.Value.(*entry)
}

// Has reports whether there is a result, which counts as a use of it.
func (c *Cache) Has(key lineage.Key) bool { return c.use(key) != nil }

// Put lists a result at once, in place of any other. write is called when the result
// is first wanted or else by flush, and never after flush has returned. If flush's
// context has ended, it drops the result instead.
func (c *Cache) Put(key lineage.Key, size int64, write func(io.Writer) error) (flush func(context.Context)) {
	e := &entry{name: c.name(key), size: size, write: write, written: make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.entries[e.name]; old != nil {
		c.remove(old.Value.(*entry))
	}
	c.add(e)
	return func(ctx context.Context) { c.flush(ctx, e) }
}

func (c *Cache) flush(ctx context.Context, e *entry) {
	c.mu.Lock()
	write, wanted := e.write, c.listed(e) && ctx.Err() == nil
	e.write = nil
	c.mu.Unlock()
	if write == nil {
		<-e.written
		return
	}
	defer close(e.written)
	kept := wanted && c.writeFile(e, write) == nil
	c.mu.Lock()
	defer c.mu.Unlock()
	if !kept || !c.listed(e) {
		c.remove(e)
	}
}

func (c *Cache) writeFile(e *entry, write func(io.Writer) error) error {
	if usage, err := c.config.FS.GetDiskUsage(c.config.Dir); err == nil && usage.AvailBytes < uint64(e.size)+spareRoom {
		return errors.New("the disk is nearly full")
	}
	f, err := c.config.FS.Create(c.path(e.name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(f)
	return errors.Join(write(buffered), buffered.Flush(), f.Close())
}

// Read lets read see a result, and drops the result if that fails.
func (c *Cache) Read(ctx context.Context, key lineage.Key, read func(io.Reader) error) error {
	e := c.use(key)
	if e == nil {
		return errors.New("the result is no longer in the cache")
	}
	c.flush(context.WithoutCancel(ctx), e)
	f, err := c.config.FS.Open(c.path(e.name))
	if err == nil {
		err = errors.Join(read(f), f.Close())
	}
	if err != nil && ctx.Err() == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.remove(e)
	}
	return err
}
