// Package shelf keeps builds and side files in a folder, under their hashes, and drops
// those that have not been used for long.
package shelf

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/plan"
)

// MaxSize is the most bytes in a build or a side file.
const MaxSize = plan.MaxRecord

// Room is about how much a shelf keeps.
const Room = 1 << 30

// Past its room, a shelf drops what has not been used for inUse. It drops anything after keepFor.
const inUse, keepFor = 10 * time.Minute, 7 * 24 * time.Hour

// ErrTooLarge refuses a file that is over MaxSize.
var ErrTooLarge = fault.Errorf(fault.Invalid, "a job's code, and each side file, may have up to %d MiB; give larger data as an input", MaxSize>>20)

// Shelf is a folder, which is made when it is first needed.
type Shelf string

// Valid reports whether a text can be a hash, and so a file's name.
func Valid(hash plan.Hash) bool {
	raw, err := hex.DecodeString(string(hash))
	return err == nil && len(raw) == sha256.Size && hex.EncodeToString(raw) == string(hash)
}

// Copy copies a build or a side file, and returns its hash.
func Copy(to io.Writer, from io.Reader) (plan.Hash, error) {
	hash := sha256.New()
	n, err := io.Copy(io.MultiWriter(to, hash), io.LimitReader(from, MaxSize+1))
	if n > MaxSize {
		return "", ErrTooLarge
	}
	return plan.Hash(hex.EncodeToString(hash.Sum(nil))), err
}

// HashFile returns the hash of a file.
func HashFile(path string) (plan.Hash, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	hash, err := Copy(io.Discard, f)
	return hash, errors.Join(err, f.Close())
}

// Find returns the path of a file, if it is here and sound.
func (s Shelf) Find(hash plan.Hash) (path string, found bool) {
	if !Valid(hash) {
		return "", false
	}
	path = filepath.Join(string(s), string(hash))
	actual, err := HashFile(path)
	return path, err == nil && actual == hash && Touch(path)
}

// Touch notes that something on a shelf is in use, and reports whether it is still there.
func Touch(path string) bool { return os.Chtimes(path, time.Now(), time.Now()) == nil }

// Add puts a file on the shelf. It is not synced, since Find verifies it.
func (s Shelf) Add(from io.Reader) (hash plan.Hash, path string, err error) {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return "", "", err
	}
	s.Trim()
	f, err := os.CreateTemp(string(s), "new-")
	if err != nil {
		return "", "", err
	}
	hash, err = Copy(f, from)
	path = filepath.Join(string(s), string(hash))
	if err = errors.Join(err, f.Chmod(0o700), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name()) // else it goes when it is old
	}
	return hash, path, err
}

// Trim drops what is no longer wanted, as far as it can. NAME.SUFFIX goes with NAME.
func (s Shelf) Trim() {
	type item struct {
		paths []string
		size  int64
		used  time.Time
	}
	entries, _ := os.ReadDir(string(s))
	byName, total := map[string]*item{}, int64(0)
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry.Name(), ".")
		if byName[name] == nil {
			byName[name] = new(item)
		}
		it, path := byName[name], filepath.Join(string(s), entry.Name())
		it.paths = append(it.paths, path)
		_ = filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
			if err == nil {
				it.size, total, it.used = it.size+info.Size(), total+info.Size(), slices.MaxFunc([]time.Time{it.used, info.ModTime()}, time.Time.Compare)
			}
			return err
		})
	}
	for _, it := range slices.SortedFunc(maps.Values(byName), func(a, b *item) int { return a.used.Compare(b.used) }) {
		if idle := time.Since(it.used); idle > keepFor || total > Room && idle > inUse {
			for _, path := range it.paths {
				_ = os.RemoveAll(path)
			}
			total -= it.size
		}
	}
}
