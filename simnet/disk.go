package simnet

import (
	"cmp"
	"io/fs"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/shoalmr/shoal/dht/db"
	"github.com/shoalmr/shoal/node/home"
)

const (
	homeDir  = home.Home("/home")
	reserve  = 128 << 10
	diskSize = 1 << 40
)

// Disk is a machine's disk, in memory. It knows what has been synced.
type Disk struct {
	mu      sync.Mutex
	current *mounted
}

// mounted is a disk during one life of its machine.
type mounted struct {
	*vfs.MemFS
	hook atomic.Pointer[Hook]
	room atomic.Int64 // for the home, or 0 for plenty
}

// Hook sees each operation before it happens, and fails it by returning an error.
// The index cannot go on after a failed write, and would end the whole test.
type Hook func(errorfs.Op) error

func newDisk() *Disk {
	d := &Disk{current: &mounted{MemFS: vfs.NewCrashableMem()}}
	_ = db.MakeDir(d.current, string(homeDir)) // memory does not fail
	return d
}

func (d *Disk) now() *mounted {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.current
}

func (d *Disk) mount() vfs.FS {
	m := d.now()
	return errorfs.Wrap(m, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if hook := m.hook.Load(); hook != nil && *hook != nil {
			return (*hook)(op)
		}
		return nil
	}))
}

// SetHook sets the hook, or with nil removes it. A crash removes it too.
func (d *Disk) SetHook(hook Hook) { d.now().hook.Store(&hook) }

// Fill has some other program take all the room that is left.
func (d *Disk) Fill() { d.now().room.Store(d.now().size(string(homeDir))) }

// Empty undoes Fill.
func (d *Disk) Empty() { d.now().room.Store(0) }

// BlockBytes returns the size of all the files in the folder of blocks.
func (d *Disk) BlockBytes() int64 { return d.now().size(homeDir.Blocks()) }

// Rot changes a byte near the start of each file of blocks, and returns how many they are.
func (d *Disk) Rot() (files int) {
	m := d.now()
	m.walk(homeDir.Blocks(), func(name string, size int64) {
		f, err := m.OpenReadWrite(name, vfs.WriteCategoryUnspecified)
		if err != nil {
			return // it has just gone
		}
		var b [1]byte
		_, err = f.ReadAt(b[:], min(20, size/2))
		if err == nil {
			_, err = f.WriteAt([]byte{^b[0]}, min(20, size/2))
		}
		if cmp.Or(err, f.Sync(), f.Close()) == nil {
			files++
		}
	})
	return files
}

// Backup is all that a disk had at one moment.
type Backup struct{ files *vfs.MemFS }

// Backup takes a snapshot.
func (d *Disk) Backup() Backup { return Backup{clone(d.now().MemFS, 100, rand.New(rand.NewPCG(0, 0)))} }

// Restore puts a backup on the disk of a peer that is not running.
func (d *Disk) Restore(b Backup) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.current = &mounted{MemFS: clone(b.files, 0, nil)}
}

// RestoreIndex is Restore for the index alone, which leaves the blocks as they are.
func (d *Disk) RestoreIndex(b Backup) {
	m := d.now()
	_ = m.RemoveAll(homeDir.Index()) // memory does not fail
	_, _ = vfs.Clone(b.files, m.MemFS, homeDir.Index(), homeDir.Index())
}

func (d *Disk) crash(percentKept int, random *rand.Rand) {
	d.mu.Lock()
	defer d.mu.Unlock()
	old := d.current
	d.current = &mounted{MemFS: clone(old.MemFS, percentKept, random)}
	d.current.room.Store(old.room.Swap(0))
	old.hook.Store(nil)
}

func clone(files *vfs.MemFS, percentKept int, random *rand.Rand) *vfs.MemFS {
	return files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percentKept, RNG: random})
}

func (m *mounted) walk(dir string, visit func(name string, size int64)) {
	names, _ := m.List(dir) // files come and go meanwhile
	for _, name := range names {
		if info, err := m.Stat(path.Join(dir, name)); err == nil && info.IsDir() {
			m.walk(path.Join(dir, name), visit)
		} else if err == nil {
			visit(path.Join(dir, name), info.Size())
		}
	}
}

func (m *mounted) size(dir string) (total int64) {
	m.walk(dir, func(_ string, size int64) { total += size })
	return total
}

func (m *mounted) free() int64 {
	if room := m.room.Load(); room > 0 {
		return max(room-m.size(string(homeDir)), 0)
	}
	return diskSize
}

func (m *mounted) GetDiskUsage(string) (vfs.DiskUsage, error) {
	free := uint64(m.free())
	return vfs.DiskUsage{AvailBytes: free, TotalBytes: diskSize, UsedBytes: diskSize - free}, nil
}

func (m *mounted) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := m.MemFS.Create(name, category)
	if err != nil {
		return nil, err
	}
	return &file{File: f, disk: m, name: name}, nil
}

// file takes room on its disk.
type file struct {
	vfs.File
	disk *mounted
	name string
}

func (f *file) Write(p []byte) (int, error) {
	// On a real disk, the index sets room aside for its logs as it makes them.
	if log := path.Ext(f.name) == ".log" || strings.Contains(f.name, "MANIFEST"); !log && int64(len(p)) > f.disk.free() {
		return 0, &fs.PathError{Op: "write", Path: f.name, Err: syscall.ENOSPC}
	}
	return f.File.Write(slices.Clone(p)) // under the race detector, MemFS spoils what it is given
}
