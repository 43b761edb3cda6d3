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
func afterKept(content *io.SectionReader, stored api.Stat, shared int) (*io.SectionReader, map[string]string, error) {
	shared = worthKeeping(stored.Blocks[:shared], stored.BlockSize, content.Size())
	kept := sizeOf(stored.Blocks[:shared])
	rest := io.NewSectionReader(content, kept, content.Size()-kept)
	if shared == 0 {
		return rest, nil, nil
	}
	var last [1]byte
	_, err := content.ReadAt(last[:], kept-1)
	return rest, map[string]string{api.KeepRecord: fmt.Sprint(stored.Version, " ", shared, " ", last[0] != '\n')}, err
}

// worthKeeping returns how many of the blocks that a file starts with need no new cut.
//
// Each append leaves a short block, and each block is a map task. So the last ones are
// cut again when that at most doubles what is sent, or costs a hundredth of the file.
// Those that pile up even so are all cut again, at an append too small to be a burden.
func worthKeeping(shared []api.Block, blockSize int, fileSize int64) int {
	const mostShortBlocks = 32
	added, full := fileSize-sizeOf(shared), len(shared)
	if added == 0 {
		return len(shared)
	}
	for full > 0 && shared[full-1].Size < blockSize*3/4 {
		full--
	}
	if short := shared[full:]; added < fileSize/200 && (len(short) >= mostShortBlocks || sizeOf(short) >= int64(blockSize)) {
		return full
	}
	n := len(shared)
	for allowance := max(added, fileSize/100); n > full && int64(shared[n-1].Size) <= allowance; n-- {
		allowance -= int64(shared[n-1].Size)
	}
	return n
}

func sizeOf(blocks []api.Block) (total int64) {
	for _, b := range blocks {
		total += int64(b.Size)
	}
	return total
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
