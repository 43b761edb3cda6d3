package shuffle

import (
	"slices"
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

	mu    sync.Mutex
	spare []*[]byte
}

// NewMemory returns room for the given number of bytes.
func NewMemory(size int64) *Memory {
	chunkSize := min(max(size/16, leastChunk), mostChunk)
	return &Memory{chunkSize: int(chunkSize), room: semaphore.NewWeighted(max(size/chunkSize, 0))}
}

// take returns nil if there is no room.
func (m *Memory) take() (chunk *[]byte) {
	if !m.room.TryAcquire(1) {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.spare) == 0 {
		return new(buffer.Reserve[byte](m.chunkSize)[:m.chunkSize])
	}
	chunk = m.spare[0]
	m.spare = slices.Delete(m.spare, 0, 1)
	return chunk
}

func (m *Memory) give(chunk *[]byte) {
	m.mu.Lock()
	m.spare = append(m.spare, chunk)
	m.mu.Unlock()
	m.room.Release(1)
}

// Trim lets go of the chunks that are not in use.
func (m *Memory) Trim() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.spare = nil
}
