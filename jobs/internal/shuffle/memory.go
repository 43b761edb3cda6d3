package shuffle

import (
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/shoalmr/shoal/blocks/buffer"
)

// A chunk holds several pieces, and a worker's memory several chunks.
const (
	leastChunk = 11 << 20
	mostChunk  = 128 << 20
)

// Memory is the room that a worker's jobs share for their pieces. It is dealt
// out in chunks that one job leaves to the next, as memory fresh from the system
// costs more to touch than to fill.
type Memory struct {
	chunkSize int
	room      *semaphore.Weighted
	chunks    sync.Pool
}

// NewMemory returns room for the given number of bytes.
func NewMemory(size int64) *Memory {
	chunkSize := min(max(size/16, leastChunk), mostChunk)
	m := &Memory{chunkSize: int(chunkSize), room: semaphore.NewWeighted(max(size/chunkSize, 0))}
	m.chunks.New = func() any { return new(buffer.Reserve[byte](m.chunkSize)[:m.chunkSize]) }
	return m
}

// take returns nil if there is no room.
func (m *Memory) take() *[]byte {
	if !m.room.TryAcquire(1) {
		return nil
	}
	return m.chunks.Get().(*[]byte)
}

func (m *Memory) give(chunk *[]byte) {
	m.chunks.Put(chunk)
	m.room.Release(1)
}
