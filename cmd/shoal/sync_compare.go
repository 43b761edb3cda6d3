package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/disk"
	"github.com/shoalmr/shoal/dht/wire"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/home"
)

// sharedBlocks returns how many of a stored file's first blocks a local one starts with.
func sharedBlocks(ctx context.Context, content *io.SectionReader, stored api.Stat, buffer []byte) (int, error) {
	var offset int64
	for i, b := range stored.Blocks {
		hash := sha256.New()
		if _, err := io.CopyBuffer(hash, io.NewSectionReader(content, offset, int64(b.Size)), buffer); err != nil {
			return 0, err
		}
		if offset += int64(b.Size); block.ID(hash.Sum(nil)).String() != b.CID || ctx.Err() != nil {
			return i, context.Cause(ctx)
		}
	}
	return len(stored.Blocks), nil
}

// afterKept returns what must be sent of a file that starts with some stored blocks,
// and the records that keep those.
//
// Each append leaves a short block. They are cut again whenever that at most doubles
// what is sent, or costs a hundredth of the file, so they never grow many.
func afterKept(content *io.SectionReader, stored api.Stat, shared int) (*io.SectionReader, map[string]string, error) {
	var kept int64
	for _, b := range stored.Blocks[:shared] {
		kept += int64(b.Size)
	}
	allowance := content.Size() - kept
	if allowance > 0 {
		allowance = max(allowance, content.Size()/100)
	}
	for ; shared > 0; shared-- {
		size := int64(stored.Blocks[shared-1].Size)
		if size > allowance || size >= int64(stored.BlockSize)*3/4 {
			break
		}
		kept, allowance = kept-size, allowance-size
	}
	rest := io.NewSectionReader(content, kept, content.Size()-kept)
	if shared == 0 {
		return rest, nil, nil
	}
	var last [1]byte
	_, err := content.ReadAt(last[:], kept-1)
	return rest, map[string]string{api.KeepRecord: fmt.Sprint(stored.Version, " ", shared, " ", last[0] != '\n')}, err
}

// seenMark says that a local file, in one state, equals a stored version.
type seenMark [16]byte

// seenFiles spares a sync from hashing again what it found unchanged the last time.
type seenFiles struct {
	path        string
	before, now map[seenMark]bool
}

func loadSeen(h home.Home, folder, target string) *seenFiles {
	folder, _ = filepath.Abs(folder) // it only names the cache
	s := &seenFiles{path: filepath.Join(h.Synced(), fmt.Sprintf("%.12x", sha256.Sum256([]byte(folder+"\x00"+target)))), before: map[seenMark]bool{}, now: map[seenMark]bool{}}
	data, _ := os.ReadFile(s.path) // without it, every file is hashed
	marks, _ := wire.Decode[[]seenMark](data)
	for _, mark := range marks {
		s.before[mark] = true
	}
	return s
}

// mark returns zero if a change to the file could go unnoticed.
func (s *seenFiles) mark(f *os.File, stored api.Stat) seenMark {
	state, sure := disk.State(f)
	if !sure {
		return seenMark{}
	}
	hash := sha256.Sum256(fmt.Append(nil, state, " ", stored.Version, stored.Path))
	return seenMark(hash[:])
}

func (s *seenFiles) has(mark seenMark) bool {
	if s.before[mark] {
		s.add(mark)
	}
	return s.before[mark]
}

func (s *seenFiles) add(mark seenMark) {
	if mark != (seenMark{}) {
		s.now[mark] = true
	}
}

func (s *seenFiles) save() {
	if !maps.Equal(s.before, s.now) && os.MkdirAll(filepath.Dir(s.path), 0o700) == nil {
		_ = disk.WriteFile(s.path, wire.Encode(slices.Collect(maps.Keys(s.now)))) // it is only a cache
	}
}
